//! One table, being read. Its mistakes go to the diagnostics, so that reading can go on.

use std::cell::Cell;

use super::{Diagnostics, Entry, Node, Place, Problem, Value};
use crate::experiment::keys;

pub struct Section<'a> {
    name: &'static str,
    entries: &'a [Entry],
    place: Place,
    diagnostics: &'a Diagnostics,
    /// Keys that are already reported as misspelt, and so need no report as missing.
    misspelt: Vec<&'static str>,
    is_table: bool,
    is_sound: Cell<bool>,
}

impl<'a> Section<'a> {
    /// Reports the keys that the table should not have. An absent table reads as an empty one.
    pub fn open(name: &'static str, node: Option<&'a Node>, diagnostics: &'a Diagnostics) -> Self {
        let mut section = Self {
            name,
            entries: node.map_or(&[], Node::entries),
            place: node.map_or(Place::Whole, |node| node.place.clone()),
            diagnostics,
            misspelt: Vec::new(),
            is_table: node.is_none_or(|node| matches!(node.value, Value::Table(_))),
            is_sound: Cell::new(true),
        };
        if !section.is_table {
            let header = keys::header(name);
            let help = format!("write {header} on a line of its own, and its keys below it");
            section.error_here(Problem::new(format!("`{name}` must be a table")).help(help));
        }
        for entry in section.entries {
            if !keys::of(name).any(|key| key == entry.key) {
                let (problem, meant) = keys::unknown(name, &entry.key);
                section.misspelt.extend(meant);
                section.error_at(&entry.key_place, problem);
            }
        }
        section
    }

    pub fn table(&self, name: &'static str) -> Section<'a> {
        let mut table = self.nested(name, self.node(name));
        table.is_table &= !self.misspelt.contains(&name);
        table.is_sound.set(table.is_sound() && table.is_table);
        table
    }

    pub fn nested(&self, name: &'static str, node: Option<&'a Node>) -> Section<'a> {
        Section::open(name, node, self.diagnostics)
    }

    pub fn node(&self, key: &str) -> Option<&'a Node> {
        let entry = self.entries.iter().find(|entry| entry.key == key)?;
        Some(&entry.node)
    }

    pub fn has(&self, key: &str) -> bool {
        self.node(key).is_some()
    }

    /// Whether the table was written at all.
    pub fn is_present(&self) -> bool {
        self.place != Place::Whole || !self.entries.is_empty()
    }

    /// Whether nothing was wrong so far. Rules across keys would mislead after a misread one.
    pub fn is_sound(&self) -> bool {
        self.is_sound.get()
    }

    /// `None` if the key is absent, or wrong and reported.
    pub fn get<T>(&self, key: &str, read: impl FnOnce(&Node) -> Result<T, Problem>) -> Option<T> {
        read(self.node(key)?)
            .map_err(|problem| self.error(key, problem))
            .ok()
    }

    /// The key's default stands in if it is absent, or wrong and reported.
    pub fn get_or_default<T>(&self, key: &str, read: impl Fn(&Node) -> Result<T, Problem>) -> T {
        self.get(key, &read).unwrap_or_else(|| {
            let default = keys::find(self.name, key).and_then(keys::Key::default_value);
            let value = Value::Text(default.expect("the key has a default").into());
            let place = Place::Whole;
            read(&Node { value, place }).expect("a default can be read")
        })
    }

    pub fn require<T>(
        &self,
        key: &str,
        example: &str,
        read: impl FnOnce(&Node) -> Result<T, Problem>,
    ) -> Option<T> {
        if !self.has(key) {
            let above = match self.name {
                keys::TOP => " above the first table",
                _ => "",
            };
            let help = format!("add one{above}, such as `{key} = {example}`");
            self.missing(key, Problem::new(format!("`{key}` is missing")).help(help));
        }
        self.get(key, read)
    }

    pub fn missing(&self, key: &str, problem: Problem) {
        if self.is_table && !self.misspelt.contains(&key) {
            self.error_here(problem);
        }
    }

    /// The first of `keys` that is set. Any further one is reported.
    pub fn only_one_of(&self, keys: &[&str], help: &str) -> Option<&'a str> {
        let set = self.entries.iter().map(|entry| entry.key.as_str());
        let mut set = set.filter(|key| keys.contains(key));
        let first = set.next()?;
        for other in set {
            let cause = format!("`{first}` and `{other}` cannot both be set");
            self.error(other, Problem::new(cause).help(help));
        }
        Some(first)
    }

    pub fn error(&self, key: &str, problem: Problem) {
        self.error_at(self.place_of(key), problem);
    }

    /// An error, if the key is set.
    pub fn refuse(&self, key: &str, cause: impl Into<String>, help: impl Into<String>) {
        if self.has(key) {
            self.error(key, Problem::new(cause).help(help));
        }
    }

    pub fn warn(&self, key: &str, problem: Problem) {
        self.diagnostics.warn(self.place_of(key), problem);
    }

    pub fn error_here(&self, problem: Problem) {
        self.error_at(&self.place, problem);
    }

    fn error_at(&self, place: &Place, problem: Problem) {
        self.is_sound.set(false);
        self.diagnostics.error(place, problem);
    }

    fn place_of(&self, key: &str) -> &Place {
        self.node(key).map_or(&self.place, |node| &node.place)
    }
}
