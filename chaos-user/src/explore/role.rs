//! What a statement is for, as far as its normal form and its replies tell.

use std::sync::LazyLock;

use chaos_ebpf::wire::normal_forms;
use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use crate::history::Sighting;

/// In the order in which they are explored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Write,
    /// A query that calls a function, which may write.
    Call,
    Read,
    /// It ran again and again, and never counted a row.
    EmptyPoll,
    Ping,
    /// SET, LISTEN and their like.
    Session,
    Schema,
}

/// Words that a parenthesis may follow without a write behind it.
const HARMLESS: &str = "all and any array as avg by case cast coalesce count current_database \
    current_schema current_setting else exists extract filter from greatest in join lateral least \
    max min not now nullif on or over select sum then to_regclass unnest using values version when where";

static CALL: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(\w+)"? \("#));
static PING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^select( \?| now \(\)| version \(\))?( as \w+)?$"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

impl Role {
    pub fn of(seen: &Sighting) -> Self {
        let text = seen.text.as_str();
        let calls = || {
            let mut names = CALL.captures_iter(text);
            names.any(|name| !HARMLESS.split(' ').any(|word| word == &name[1]))
        };
        match text.split(' ').next().unwrap_or_default() {
            "create" | "alter" | "drop" | "grant" | "revoke" | "comment" => Self::Schema,
            "set" | "reset" | "show" | "listen" | "unlisten" | "discard" | "close" => Self::Session,
            _ if PING.is_match(text) => Self::Ping,
            // A trigger can take a row to another table, and the reply then counts none.
            "insert" if text.contains(" values (") && !text.contains(" on conflict ") => {
                Self::Write
            }
            _ if seen.runs > 1 && seen.empty_runs == seen.runs => Self::EmptyPoll,
            "call" | "do" | "execute" | "notify" => Self::Call,
            _ if normal_forms(text).iter().any(|form| form.writes) => Self::Write,
            _ if calls() => Self::Call,
            _ => Self::Read,
        }
    }

    pub fn may_write(self) -> bool {
        matches!(self, Self::Write | Self::Call)
    }

    pub fn may_change(self) -> bool {
        self.may_write() || self == Self::Schema
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Write => "write",
            Self::Call => "call",
            Self::Read => "read",
            Self::EmptyPoll => "empty poll",
            Self::Ping => "ping",
            Self::Session => "session",
            Self::Schema => "schema",
        }
    }
}
