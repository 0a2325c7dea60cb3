//! From a line of output to the events that it holds.

use anyhow::Result;
use itertools::Itertools;
use regex_lite::Regex;
use serde_json::{Map, Value};

use crate::experiment::{EVENT_NAMES, Plan};
use crate::history::{AgentEvent, Event};

const LONGEST_TEXT: usize = 300;

/// By documented name. `job_` counts as `task_`, and `task_` may be left out.
const SYNONYMS: [(&str, &str); 10] = [
    ("task_claimed", "claimed claim acquired dequeued picked"),
    ("task_started", "started start begin running"),
    ("task_executed", "executed execute effect side_effect"),
    (
        "task_completed",
        "completed complete done finished succeeded success",
    ),
    ("task_failed", "failed failure error abandoned"),
    (
        "write_committed",
        "committed commit write write_ok write_ack write_acked write_acknowledged write_confirmed",
    ),
    (
        "connected",
        "reconnected connection_opened connection_established connection_restored",
    ),
    (
        "connection_lost",
        "disconnected connection_error connection_closed connection_failed",
    ),
    ("timeout", "timed_out query_timeout"),
    ("reconnecting", "reconnect reconnect_attempt retry retrying"),
];

pub struct Parser {
    patterns: Vec<(Option<String>, Regex)>,
    forbidden: Vec<Regex>,
}

impl Parser {
    pub fn new(plan: &Plan) -> Result<Self> {
        let patterns = plan.events.patterns.iter();
        let patterns = patterns.map(|it| Regex::new(&it.regex).map(|re| (it.event.clone(), re)));
        let forbidden = plan.expect.no_logs.iter().map(|regex| Regex::new(regex));
        Ok(Self {
            patterns: patterns.try_collect()?,
            forbidden: forbidden.try_collect()?,
        })
    }

    pub fn events(&self, source: &str, line: &str) -> impl Iterator<Item = Event> {
        let line = line.trim();
        let said = from_json(source, line).or_else(|| self.by_pattern(source, line));
        // Programs colour what they write to a terminal.
        let matched = (self.forbidden.iter()).filter(move |regex| {
            regex.is_match(line) || regex.is_match(&console::strip_ansi_codes(line))
        });
        let matched = matched.map(move |regex| Event::LogMatched {
            agent: source.into(),
            pattern: regex.as_str().into(),
            line: shortened(line),
        });
        said.map(Event::AgentEvent).into_iter().chain(matched)
    }

    fn by_pattern(&self, source: &str, line: &str) -> Option<AgentEvent> {
        if self.patterns.is_empty() {
            return None;
        }
        let line = console::strip_ansi_codes(line);
        self.patterns.iter().find_map(|(name, regex)| {
            let groups = regex.captures(&line)?;
            from_fields(source, |field| match (field, name) {
                ("event", Some(name)) => Some(name.clone()),
                _ => groups.name(field).map(|found| shortened(found.as_str())),
            })
        })
    }
}

fn from_json(source: &str, line: &str) -> Option<AgentEvent> {
    let object = line.starts_with('{').then(|| serde_json::from_str(line));
    let object: Map<String, Value> = object?.ok()?;
    from_fields(source, |field| match object.get(field)? {
        Value::String(text) => Some(shortened(text)),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    })
}

/// Loggers put every message under `event`, so a line with no known name needs a known field.
fn from_fields(source: &str, field: impl Fn(&str) -> Option<String>) -> Option<AgentEvent> {
    let any = |names: &str| {
        names
            .split(' ')
            .find_map(&field)
            .filter(|it| !it.is_empty())
    };
    let written = any("event event_type")?;
    let task_id = any("task_id taskId job_id jobId write_id task job");
    let name = documented(&written).filter(|name| {
        task_id.is_some() || !name.starts_with("task_") && !name.starts_with("write_")
    });
    let said = AgentEvent {
        agent: source.into(),
        name: name.map_or(written, Into::into),
        task_id,
        agent_id: any("agent_id agentId worker_id workerId agent worker pid"),
        correlation_id: any("correlation_id correlationId trace_id traceId"),
        timestamp: any("timestamp time ts"),
        connection_state: any("connection_state connectionState"),
    };
    (name.is_some() || said.task_id.is_some() || said.connection_state.is_some()).then_some(said)
}

/// `Job.Done`, `taskDone` and `done` are all `task_completed`.
fn documented(written: &str) -> Option<&'static str> {
    if let Some(name) = EVENT_NAMES.iter().find(|name| **name == written) {
        return Some(name);
    }
    let letters = |text: &str| text.replace(['_', '-', '.', ' ', ':'], "").to_lowercase();
    let word = letters(written);
    let after_noun = word.strip_prefix("task").or(word.strip_prefix("job"));
    let word = after_noun.unwrap_or(&word);
    let is_word = |other: &str| other.bytes().filter(|&byte| byte != b'_').eq(word.bytes());
    let fits = |(name, others): &&(&str, &str)| is_word(name) || others.split(' ').any(is_word);
    SYNONYMS.iter().find(fits).map(|&(name, _)| name)
}

fn shortened(text: &str) -> String {
    text.chars().take(LONGEST_TEXT).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> Option<(String, Option<String>)> {
        let plain = Regex::new(r"Completed task (?<task_id>\d+)").unwrap();
        let parser = Parser {
            patterns: vec![(Some("task_completed".into()), plain)],
            forbidden: Vec::new(),
        };
        match parser.events("agent-1", line).next()? {
            Event::AgentEvent(said) => Some((said.name, said.task_id)),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn every_spelling_gives_the_documented_event() {
        let lines = [
            r#"{"event":"task_completed","task_id":7}"#,
            r#" {"event":"Job.Done","jobId":"7"}"#,
            r#"{"event":"taskCompleted","task_id":"7"}"#,
            "INFO: Completed task \u{1b}[1m7\u{1b}[0m (12 ms)",
        ];
        let expected = Some(("task_completed".into(), Some("7".into())));
        for line in lines {
            assert_eq!(parsed(line), expected, "{line}");
        }
    }

    #[test]
    fn other_lines_are_only_output() {
        let no_objects = ["", "{", "[1]"];
        let no_events = [
            r#"{"event":"starting up"}"#,
            r#"{"event":"done"}"#,
            r#"{"task_id":7}"#,
        ];
        for line in [no_objects, no_events].concat() {
            assert_eq!(parsed(line), None, "{line}");
        }
        let (name, _) = parsed(r#"{"event":"thinking","task_id":7}"#).unwrap();
        assert_eq!(name, "thinking");
    }
}
