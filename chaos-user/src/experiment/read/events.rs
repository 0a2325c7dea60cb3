//! The table that says where the agents' own events are.

use std::path::Path;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::experiment::input::{Node, Problem, Section};
use crate::experiment::keys::{Key, Shape, key};
use crate::experiment::values::{list, text};
use crate::experiment::{EventPattern, Events};

#[rustfmt::skip]
pub const KEYS: &[Key] = &[
    key("file", Shape::TEXTS, "Log files to follow, or globs."),
    key("regex", Shape::TEXTS, "Regexes for a line of plain text, whose group named `event` gives the event's name."),
    key("writes", Shape::Text, "A query for the id of each write that is in the database, to check `write_committed` against.").otherwise("`executions`"),
];

#[rustfmt::skip]
pub const EVENTS: &[Key] = &[
    key("task_claimed", Shape::TEXTS, "Regexes for a line that says that a task was claimed. Each needs a group named `task_id`."),
    key("task_started", Shape::TEXTS, "Regexes for a line that says that a task was started. Each needs a group named `task_id`."),
    key("task_executed", Shape::TEXTS, "Regexes for a line that says that a task's work took effect. Each needs a group named `task_id`."),
    key("task_completed", Shape::TEXTS, "Regexes for a line that says that a task was completed. Each needs a group named `task_id`."),
    key("task_failed", Shape::TEXTS, "Regexes for a line that says that a task failed. Each needs a group named `task_id`."),
    key("write_committed", Shape::TEXTS, "Regexes for a line that says that a write was committed. Each needs a group named `task_id`."),
    key("connected", Shape::TEXTS, "Regexes for a line that says that the agent has connected."),
    key("connection_lost", Shape::TEXTS, "Regexes for a line that says that the agent lost a connection."),
    key("timeout", Shape::TEXTS, "Regexes for a line that says that the agent gave up waiting."),
    key("reconnecting", Shape::TEXTS, "Regexes for a line that says that the agent is connecting again."),
];

/// The agents' own events that mean something to the checks.
pub static EVENT_NAMES: LazyLock<Vec<&str>> =
    LazyLock::new(|| EVENTS.iter().map(|key| key.name).collect());

pub fn read(section: &Section, folder: &Path) -> Events {
    let mut patterns = Vec::new();
    for &name in EVENT_NAMES.iter() {
        let is_about_work = name.starts_with("task_") || name.starts_with("write_");
        let read = match is_about_work {
            true => regex_with_task,
            false => regex,
        };
        let regexes = section.get(name, |node| list(node, read));
        patterns.extend(regexes.into_iter().flatten().map(|regex| EventPattern {
            event: Some(name.into()),
            regex,
        }));
    }
    let general = section.get("regex", |node| list(node, regex_with_event));
    let general = general.into_iter().flatten();
    patterns.extend(general.map(|regex| EventPattern { event: None, regex }));
    let files = section.get("file", |node| list(node, file_pattern));
    let files = files.iter().flatten().map(|file| folder.join(file));
    Events {
        files: files.collect(),
        patterns,
        writes: section.get("writes", text),
    }
}

pub fn regex(node: &Node) -> Result<String, Problem> {
    compiled(node).map(|regex| regex.as_str().into())
}

fn regex_with_task(node: &Node) -> Result<String, Problem> {
    regex_with_group(node, "task_id", r"'finished job (?<task_id>\d+)'")
}

fn regex_with_event(node: &Node) -> Result<String, Problem> {
    regex_with_group(node, "event", r"'(?<event>\w+) task=(?<task_id>\d+)'")
}

fn regex_with_group(node: &Node, group: &str, example: &str) -> Result<String, Problem> {
    let regex = compiled(node)?;
    if regex.capture_names().flatten().any(|name| name == group) {
        return Ok(regex.as_str().into());
    }
    let problem = Problem::new(format!("this regex has no group named `{group}`"));
    Err(problem.help(format!("write it like {example}")))
}

fn compiled(node: &Node) -> Result<Regex, Problem> {
    Regex::new(&text(node)?).map_err(|error| {
        Problem::new(format!("this is not a regular expression: {error}"))
            .help("a backslash makes the next character literal; in single quotes, one is enough")
    })
}

fn file_pattern(node: &Node) -> Result<String, Problem> {
    let path = text(node)?;
    match glob::Pattern::new(&path) {
        Ok(_) => Ok(path),
        Err(error) => Err(Problem::new(format!("this is not a glob: {}", error.msg))),
    }
}
