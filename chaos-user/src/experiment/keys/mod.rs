//! The table of keys. It yields the reader's list, the flags, the JSON Schema, the Python client's
//! types and the tables of the reference page. Each row stands beside the code that reads its key.

#[cfg(test)]
mod generated;
mod schema;
mod unknown;

pub use schema::schema;
pub(super) use unknown::unknown;

use super::input::one_of;
use super::kinds::KINDS;
use super::read::{self, events, expectations, fault, postgres, trigger};
use super::{compare, load, target};

/// The keys above the first table.
pub const TOP: &str = "";

const TABLES: [(&str, &[&[Key]]); 14] = [
    (TOP, &[read::KEYS]),
    ("postgres", &[postgres::KEYS]),
    ("target", &[target::SELECTORS, target::OPTIONS]),
    ("fault", &[fault::KEYS, trigger::KEYS]),
    ("health", &[expectations::HEALTH]),
    ("abort", &[expectations::ABORT]),
    ("rollback", &[read::ROLLBACK]),
    ("queue", &[expectations::QUEUE]),
    ("events", &[events::KEYS, events::EVENTS]),
    ("expect", &[expectations::EXPECT]),
    ("load", &[load::KEYS]),
    ("compare", &[compare::COMPARE]),
    ("explore", &[compare::EXPLORE]),
    ("postgres.setup", &[postgres::SETUP]),
];

#[derive(Clone, Copy)]
pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    /// Markdown. Here and in a flag's help, `{choices}` and `{default}` stand for the key's own.
    meaning: &'static str,
    absent: Absent,
    /// Its flag's group, the name of its value (none for a switch), and its help.
    pub flag: Option<(Group, &'static str, &'static str)>,
}

/// The values that the schema accepts. The reader takes more spellings, and checks them further.
#[derive(Clone, Copy)]
pub enum Shape {
    Text,
    Command,
    Duration,
    Boolean,
    AtLeast(u32),
    Between(u32, u32),
    Choice(fn() -> Vec<&'static str>),
    /// One value, or a list of them.
    List(&'static Shape),
    /// A table of [`TABLES`], with what else JSON Schema is to demand of it.
    Table(&'static str),
    /// In JSON Schema, as are the texts below.
    Json(&'static str),
    OrPercentage(&'static str),
    Either(&'static Shape, &'static str),
}

impl Shape {
    pub const TEXTS: Self = Self::List(&Self::Text);
    pub const PORT: Self = Self::Between(1, 65535);
    pub const SIZE: Self = Self::Json(
        r#"{"type": ["string", "integer"], "pattern": "^[0-9_]*\\.?[0-9]+ *[A-Za-z]*$", "minimum": 0, "examples": ["64KiB", "1MB"]}"#,
    );
}

/// What holds when a key is left out.
#[derive(Clone, Copy, PartialEq)]
enum Absent {
    Unset,
    Refused,
    Value(&'static str),
    Described(&'static str),
}

/// Flags that stand together in `--help`. A command takes all of a group or none.
#[derive(Clone, Copy)]
pub enum Group {
    Timing,
    Database,
    Seed,
    Recording,
    Target,
    Schedule,
    Trigger,
    Kind,
    Comparing,
    Exploring,
}

pub const fn key(name: &'static str, shape: Shape, meaning: &'static str) -> Key {
    let (absent, flag) = (Absent::Unset, None);
    Key {
        name,
        shape,
        meaning,
        absent,
        flag,
    }
}

impl Key {
    pub const fn required(mut self) -> Self {
        self.absent = Absent::Refused;
        self
    }

    /// As a flag would spell it. `Section::get_or_default` reads it.
    pub const fn default(mut self, value: &'static str) -> Self {
        self.absent = Absent::Value(value);
        self
    }

    /// A default that can only be put in words.
    pub const fn otherwise(mut self, words: &'static str) -> Self {
        self.absent = Absent::Described(words);
        self
    }

    pub const fn flag(mut self, group: Group, value: &'static str, help: &'static str) -> Self {
        self.flag = Some((group, value, help));
        self
    }

    pub fn default_value(&self) -> Option<&'static str> {
        match self.absent {
            Absent::Value(value) => Some(value),
            _ => None,
        }
    }

    /// Empty unless its value is one of a few words.
    pub fn choices(&self) -> Vec<&'static str> {
        match self.shape {
            Shape::Choice(words) => words(),
            _ => Vec::new(),
        }
    }

    /// `text` with the key's choices, each between two of `quote`, and its default.
    pub fn fill_in(&self, text: &str, quote: &str) -> String {
        let choices = Vec::from_iter(self.choices().iter().map(|it| [quote, it, quote].concat()));
        text.replace("{choices}", &one_of(choices.iter().map(String::as_str)))
            .replace("{default}", self.default_value().unwrap_or_default())
    }
}

pub fn tables() -> impl Iterator<Item = &'static str> {
    TABLES.iter().map(|&(name, _)| name)
}

/// Of a key that several kinds of fault have, the first row.
pub fn rows(table: &str) -> Vec<&'static Key> {
    let found = TABLES.iter().find(|(name, _)| *name == table);
    let mut rows = Vec::from_iter(found.iter().flat_map(|it| it.1).copied().flatten());
    if table == "fault" {
        rows.extend(KINDS.iter().flat_map(|kind| kind.keys));
    }
    let mut seen = std::collections::HashSet::new();
    rows.retain(|key| seen.insert(key.name));
    rows
}

pub fn find(table: &str, name: &str) -> Option<&'static Key> {
    rows(table).into_iter().find(|key| key.name == name)
}

pub fn of(table: &str) -> impl Iterator<Item = &'static str> + Clone + use<> {
    rows(table).into_iter().map(|key| key.name)
}

/// The keys of `[target]` that each name a kind of target.
pub fn selectors() -> Vec<&'static str> {
    target::SELECTORS.iter().map(|key| key.name).collect()
}

/// In words, those of them that need no command to be started.
pub fn running_targets() -> String {
    one_of(selectors().into_iter().filter(|&key| key != "command"))
}

pub fn is_key(word: &str) -> bool {
    tables().flat_map(of).any(|key| key == word)
}

/// `--service` is the flag of `[services]` too, and so is not made from a row.
pub fn has_flag(name: &str) -> bool {
    let mut all = tables().flat_map(rows);
    name == "service" || all.any(|key| key.name == name && key.flag.is_some())
}

pub fn header(table: &str) -> String {
    match table {
        TOP => "the top of the file".into(),
        "fault" => "[[fault]]".into(),
        _ => format!("[{table}]"),
    }
}
