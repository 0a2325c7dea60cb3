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

/// Why a field is noise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Noise {
    Time,
    Agent,
    GeneratedKey,
    ForeignKey,
    Bookkeeping,
    Varies,
    VariesTogether,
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
    /// The JSON columns whose keys vary, so that a new path means nothing.
    pub open: BTreeSet<String>,
}

impl Rule {
    pub const fn new(mode: Mode, noise: Noise) -> Self {
        let noise = Some(noise);
        Self { mode, noise }
    }

    /// What holds for a field whatever its values are.
    pub fn by_name(table: &TableName, field: &Field) -> Self {
        if names::is_bookkeeping(table, &field.name) && !field.column.is_key {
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

impl TableRules {
    pub fn mode(&self, field: &Field) -> Mode {
        match self.fields.get(&field.name) {
            Some(rule) => rule.mode,
            None if self.open.contains(&field.column.name) => Mode::Skipped,
            None => Rule::by_name(&self.name, field).mode,
        }
    }

    /// Each as a field, or `None` for the table, and why it is noise.
    pub fn noise(&self) -> Vec<(Option<&str>, String)> {
        if self.varies {
            let why = "its number of rows differs among the references";
            return vec![(None, why.into())];
        } else if self.role == Role::Agents {
            return vec![(None, "bookkeeping: its rows stand for agents".into())];
        } else if self.role == Role::Attempts {
            return vec![(None, "bookkeeping: a record of attempts".into())];
        }
        let fields = self.fields.iter().filter_map(|(field, rule)| {
            let why = match rule.noise? {
                Noise::Time => "a timestamp",
                Noise::Agent => "it names an agent",
                Noise::GeneratedKey => "a generated key",
                Noise::ForeignKey => "it refers to a generated key",
                Noise::Bookkeeping => "bookkeeping",
                Noise::Varies => "it differs among the references",
                Noise::VariesTogether => "the references give its values to different rows",
            };
            let but = match rule.mode {
                Mode::Key { .. } => "; those that the setup made are compared",
                _ => "",
            };
            Some((Some(field.as_str()), format!("{why}{but}")))
        });
        fields.collect()
    }
}
