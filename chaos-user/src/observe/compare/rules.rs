//! How each field of a table is compared.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::catalog::{ColumnKind, TableName};
use super::names::{self, Role};
use super::scan::Field;
use super::values::Scrubber;

/// What stands for a value of which only the presence is compared.
pub const SET: &str = "<set>";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    Value,
    /// A generated key, or a reference to one. The setup made those up to `kept`, and no fault
    /// can shift them.
    Key {
        kept: i64,
    },
    /// Only whether it is null.
    Presence,
    /// A difference is a note.
    Bookkeeping,
    Skipped,
}

/// Why something is left out. What is likeliest to hide a bug comes first, and is listed first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Noise {
    CountVaries,
    Varies,
    VariesTogether,
    DefinitionVaries,
    RowsOfAgents,
    RowsOfAttempts,
    Agent,
    ForeignKey,
    Bookkeeping,
    GeneratedKey,
    Time,
}

impl Noise {
    pub fn reason(self) -> &'static str {
        match self {
            Self::CountVaries => "its number of rows differs among the references",
            Self::Varies => "it differs among the references",
            Self::VariesTogether => "the references give its values to different rows",
            Self::DefinitionVaries => "its definition differs among the references",
            Self::RowsOfAgents => "bookkeeping, with a row for each agent",
            Self::RowsOfAttempts => "bookkeeping, with a row for each attempt",
            Self::Agent => "it names an agent",
            Self::ForeignKey => "it refers to a generated key",
            Self::Bookkeeping => "bookkeeping",
            Self::GeneratedKey => "a generated key",
            Self::Time => "a timestamp",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    pub mode: Mode,
    pub noise: Option<Noise>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableRules {
    pub name: TableName,
    pub role: Role,
    /// The references differ in their number of rows, so none is compared.
    pub varies: bool,
    /// The references left it otherwise than the setup did.
    pub is_written: bool,
    pub fields: BTreeMap<String, Rule>,
    /// The JSON columns that have too many paths to be split.
    pub whole: BTreeSet<String>,
    /// The JSON columns whose keys vary, and the objects that hold only noise. A new path within
    /// one means nothing.
    pub open: BTreeSet<String>,
}

impl Rule {
    pub const fn new(mode: Mode, noise: Noise) -> Self {
        let noise = Some(noise);
        Self { mode, noise }
    }

    /// What holds for a field whatever its values are.
    pub fn by_name(table: &TableName, field: &Field) -> Self {
        // An agent that is restarted takes its row with it, and so every reference to that.
        let goes_with_agent =
            field.column.is_cleared_on_delete && names::names_an_agent(&field.name);
        if (names::is_bookkeeping(table, &field.name) || goes_with_agent) && !field.column.is_key {
            Self::new(Mode::Bookkeeping, Noise::Bookkeeping)
        } else if field.column.kind == ColumnKind::Time {
            Self::new(Mode::Presence, Noise::Time)
        } else if names::names_an_agent(&field.name) {
            Self::new(Mode::Presence, Noise::Agent)
        } else {
            let (mode, noise) = (Mode::Value, None);
            Self { mode, noise }
        }
    }
}

impl Mode {
    pub fn is_compared(self) -> bool {
        !matches!(self, Self::Bookkeeping | Self::Skipped)
    }

    /// What is left of a value to compare.
    pub fn reduce<'a>(self, value: &'a str, scrubber: &Scrubber) -> Cow<'a, str> {
        match self {
            Self::Value | Self::Bookkeeping => scrubber.scrub(value),
            Self::Key { kept } if value.parse().is_ok_and(|key: i64| key <= kept) => value.into(),
            Self::Key { .. } | Self::Presence | Self::Skipped => SET.into(),
        }
    }
}

pub fn is_within(path: &str, object: &str) -> bool {
    (path.strip_prefix(object)).is_some_and(|rest| rest.starts_with('.'))
}

impl TableRules {
    pub fn mode(&self, field: &Field) -> Mode {
        match self.fields.get(&field.name) {
            Some(rule) => rule.mode,
            None if self.open.iter().any(|it| is_within(&field.name, it)) => Mode::Skipped,
            None => Rule::by_name(&self.name, field).mode,
        }
    }

    /// Each as a field, or `None` for the table, and why it is noise.
    pub fn noise(&self) -> Vec<(Option<&str>, Noise)> {
        match self.role {
            _ if self.varies => vec![(None, Noise::CountVaries)],
            Role::Agents => vec![(None, Noise::RowsOfAgents)],
            Role::Attempts => vec![(None, Noise::RowsOfAttempts)],
            _ => (self.fields.iter())
                .filter_map(|(field, rule)| Some((Some(field.as_str()), rule.noise?)))
                .collect(),
        }
    }
}
