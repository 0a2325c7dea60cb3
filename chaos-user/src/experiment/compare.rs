//! `[compare]` and `[explore]`: judging a run by runs that had no fault, and which cells to try.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::input::{Node, Problem, Section};
use super::keys::{Group, Key, Shape, key};
use super::values::{boolean, integer, list, positive_duration, text, word};
use super::{Postgres, Selector, Server, Target};

#[rustfmt::skip]
pub const COMPARE: &[Key] = &[
    key("ignore", Shape::TEXTS, "What may differ: tables, `table.column` or `table.column.json_path`, with globs.")
        .flag(Group::Comparing, "NAME", "Accept differences in this table, table.column or table.column.json_path"),
    key("rest_after", Shape::Duration, "How long a worker's data must stay unchanged to be at rest. Make it longer than any task.")
        .otherwise("`3s`, or twice the longest pause")
        .flag(Group::Comparing, "TIME", "How long a worker's data must stay unchanged to be at rest [default: 3s]"),
    key("hooks", Shape::Boolean, "Whether Python and Node load pgchaos's [hooks](map.md#the-hooks), which name each statement's line and recognise pytest.")
        .default("true").flag(Group::Comparing, "BOOL", "With =false, nothing is loaded into Python and Node: no lines, and pytest is a script"),
];

#[rustfmt::skip]
pub const EXPLORE: &[Key] = &[
    key("only", Shape::TEXTS, "Try only the statements that contain one of these.")
        .flag(Group::Exploring, "TEXT", "Try only the statements that contain this"),
    key("except", Shape::TEXTS, r#"Leave out the statements that contain one of these. `"(every request)"` leaves out the outage."#)
        .flag(Group::Exploring, "TEXT", "Leave out the statements that contain this"),
    key("occurrences", Shape::Either(&Shape::AtLeast(1), r#"{"const": "all"}"#), r#"How many of a statement's occurrences to cut, or `"all"`. It needs `[compare]`."#)
        .otherwise("25 in a script, 2 in a worker or a server, 1 in a test")
        .flag(Group::Exploring, "N|all", "How many of a statement's occurrences to cut [default: 25 in a script, 2 in a worker or a server, 1 in a test]"),
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Compare {
    pub ignore: Vec<String>,
    #[serde(with = "humantime_serde")]
    pub rest_after: Option<Duration>,
    /// `[target]` has no `restart`, so a worker is restarted when it fails.
    pub restarts_workers: bool,
    pub lacks_hooks: bool,
}

/// Which cells `explore` tries.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    pub only: Vec<String>,
    pub except: Vec<String>,
    pub occurrences: Option<u32>,
}

pub fn read(
    section: &Section,
    (target, has_restart): (Option<&Target>, bool),
    postgres: &Postgres,
) -> Option<Compare> {
    if !section.is_present() {
        return None;
    }
    let ignore = section.get("ignore", |node| list(node, text));
    let refuse = |cause: &str, help: &str| section.error_here(Problem::new(cause).help(help));
    match &postgres.server {
        _ if target.is_some_and(|it| !matches!(it.selector, Selector::Command(_))) => refuse(
            "comparing runs the agents several times, so it needs their command",
            "give `command` under [target], or `-- COMMAND…`; or leave out [compare]",
        ),
        _ if target.is_some_and(|it| it.selector.test().is_some()) => refuse(
            "a test judges its run by itself",
            "leave out [compare], or `test` under [target]",
        ),
        Server::Existing { dsn: None, .. } => refuse(
            "comparing has no database to read",
            super::read::postgres::ADD_A_DSN,
        ),
        Server::Existing { .. } if postgres.setup.is_none() => refuse(
            "runs can be compared only if each starts from the same data, and pgchaos never resets your database unasked",
            "give --setup (or `setup` under [postgres]) that puts the data back, or leave out the dsn to use a disposable server",
        ),
        _ => {}
    }
    Some(Compare {
        ignore: ignore.unwrap_or_default(),
        rest_after: section.get("rest_after", positive_duration),
        restarts_workers: !has_restart,
        lacks_hooks: !section.get_or_default("hooks", boolean),
    })
}

pub fn selection(section: &Section, compares: bool) -> Selection {
    let texts = |key| section.get(key, |node| list(node, text));
    if !compares {
        let cause = "occurrences are counted in the runs that [compare] makes";
        section.refuse("occurrences", cause, "add a line [compare] to the file");
    }
    Selection {
        only: texts("only").unwrap_or_default(),
        except: texts("except").unwrap_or_default(),
        occurrences: section.get("occurrences", occurrences),
    }
}

fn occurrences(node: &Node) -> Result<u32, Problem> {
    match word(node)?.as_str() {
        "all" => Ok(u32::MAX),
        _ => integer(node, 1..=u32::MAX).map_err(|it| it.help("give a number from 1, or \"all\"")),
    }
}
