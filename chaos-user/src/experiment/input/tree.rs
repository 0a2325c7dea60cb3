//! Values that remember where they were written.

use std::ops::Range;

#[derive(Clone, PartialEq)]
pub enum Place {
    /// Bytes of the file.
    File(Range<usize>),
    /// The flag as typed, such as `--min-rows`.
    Flag(String),
    /// The name of a field in a request to the daemon.
    Field(String),
    /// The input as a whole, for what is missing from it.
    Whole,
}

#[derive(Clone)]
pub struct Node {
    pub value: Value,
    pub place: Place,
}

#[derive(Clone)]
pub enum Value {
    /// A string, or any flag's value.
    Text(String),
    /// A number, a boolean or a date, in the spelling that it would have as a flag.
    Bare(String),
    List(Vec<Node>),
    Table(Vec<Entry>),
}

#[derive(Clone)]
pub struct Entry {
    pub key: String,
    pub key_place: Place,
    pub node: Node,
}

impl Node {
    pub fn table(entries: Vec<Entry>) -> Self {
        Self {
            value: Value::Table(entries),
            place: Place::Whole,
        }
    }

    pub fn entries(&self) -> &[Entry] {
        match &self.value {
            Value::Table(entries) => entries,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        let entry = self.entries().iter().find(|entry| entry.key == key)?;
        Some(&entry.node)
    }

    /// The entries of a table below this one, made if need be; `""` is this table itself.
    pub fn entries_mut(&mut self, table: &str) -> Option<&mut Vec<Entry>> {
        let Value::Table(entries) = &mut self.value else {
            return None;
        };
        if table.is_empty() {
            return Some(entries);
        }
        if !entries.iter().any(|entry| entry.key == table) {
            entries.push(Entry {
                key: table.into(),
                key_place: Place::Whole,
                node: Self::table(Vec::new()),
            });
        }
        let entry = entries.iter_mut().find(|entry| entry.key == table)?;
        entry.node.entries_mut("")
    }
}
