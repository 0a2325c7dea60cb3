//! `preset` and `schema` under `[queue]`, which give the other keys their defaults.

use crate::experiment::input::{Node, Problem, Section, Value};
use crate::experiment::values::{choice, text};
use crate::experiment::{Preset, Queue};

pub fn defaults(section: &Section) -> Queue {
    let presets: Vec<_> = Preset::all().iter().collect();
    let preset = section.get("preset", |node| {
        choice(node, "preset", &presets, |&preset| preset.name.as_str())
    });
    let schema = section.get("schema", text);
    if schema.is_some() && !section.has("preset") {
        let problem = Problem::new("`schema` says where a preset's tables are, and there is none");
        let help = "give `preset` too, or name the schema in your own queries";
        section.error("schema", problem.help(help));
    }
    preset.map_or_else(Queue::default, |preset| preset.queue(schema.as_deref()))
}

/// The file's value for `key`, or else the preset's, which `false` takes away.
pub fn overridden<T>(
    section: &Section,
    key: &str,
    read: fn(&Node) -> Result<T, Problem>,
    default: Option<T>,
) -> Option<T> {
    match section.node(key).map(|node| &node.value) {
        None => default,
        Some(Value::Bare(word)) if word == "false" && section.has("preset") => None,
        Some(_) => section.get(key, read),
    }
}
