//! A file as `explore` takes it: as all that its experiments have in common, without their faults.

use std::path::Path;

use super::{Draft, current_folder};
use crate::experiment::input::{Entry, Node, Place, Value};
use crate::experiment::{Overrides, Plan, Refusal, keys};

/// What the keys that a run needs come to, where a file for exploring leaves them out.
const DEFAULTS: [(&str, &str); 2] = [("name", "explore"), ("duration", "30s")];

impl Draft {
    /// What stands for the file where there is none: `[compare]`, and a name that the command suggests.
    pub fn for_command(argv: &[String]) -> Result<Self, Refusal> {
        const MOST_WORDS: usize = 3;
        if argv.is_empty() {
            return Err(Refusal::new(
                "there is nothing to explore\n  help: give a command, as in `pgchaos explore -- python worker.py`, or an experiment file",
            ));
        }
        // What follows a flag may be a password, or a whole program.
        let words = argv.iter().take_while(|it| !it.starts_with('-'));
        let stems = words.filter_map(|it| {
            Path::new(it)
                .file_stem()?
                .to_str()
                .filter(|_| !it.contains([':', '=', ' ']))
        });
        let name = Vec::from_iter(stems.take(MOST_WORDS)).join("-");
        let name = name.replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
        let name = if name.is_empty() {
            DEFAULTS[0].1
        } else {
            &name
        };
        Self::parse(
            &format!("name = \"{name}\"\n[compare]\n"),
            "the defaults",
            current_folder(),
        )
    }

    /// The checked plan, with no fault; and the file's other keys, with the flags laid over them.
    pub fn explorable(&self, overrides: &Overrides) -> Result<(Plan, toml::Table), Refusal> {
        let mut draft = self.clone();
        if let Some(top) = draft.root.entries_mut(keys::TOP) {
            top.retain(|entry| entry.key != "fault");
            for (key, value) in DEFAULTS {
                if top.iter().all(|entry| entry.key != key) {
                    top.push(entry(key, Value::Text(value.into())));
                }
            }
        }
        let mut overrides = overrides.clone();
        overrides.is_for_exploring = true;
        Ok((
            draft.plan(&overrides)?,
            table(&overrides.laid_over(draft.root)),
        ))
    }
}

fn entry(key: &str, value: Value) -> Entry {
    Entry {
        key: key.into(),
        key_place: Place::Whole,
        node: Node {
            value,
            place: Place::Whole,
        },
    }
}

fn table(node: &Node) -> toml::Table {
    let entries = node.entries().iter();
    entries
        .map(|entry| (entry.key.clone(), value(&entry.node)))
        .collect()
}

fn value(node: &Node) -> toml::Value {
    match &node.value {
        Value::Text(text) => text.as_str().into(),
        Value::Bare(text) => text.parse().unwrap_or_else(|_| text.as_str().into()),
        Value::List(items) => toml::Value::Array(items.iter().map(value).collect()),
        Value::Table(_) => table(node).into(),
    }
}
