//! The tables that say how a run is watched and judged.

use std::time::Duration;

use super::events::regex;
use super::postgres::ADD_A_DSN;
use super::preset::{self, overridden};
use crate::experiment::describe::span;
use crate::experiment::input::{Node, Problem, Section};
use crate::experiment::keys::{Key, Shape, key};
use crate::experiment::values::{
    argv, condition, duration, integer, list, positive_duration, text, variant,
};
use crate::experiment::words::Word;
use crate::experiment::{
    Abort, Comparison, Counted, Delivery, Expect, FindingKind, Health, HealthCheck, Preset, Queue,
};

#[rustfmt::skip]
pub const HEALTH: &[Key] = &[
    key("command", Shape::Command, "Healthy when it exits 0."),
    key("http", Shape::Json(r#"{"type": "string", "pattern": "^https?://"}"#), "Healthy when a GET of this URL answers 2xx. Unless its host is loopback, `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY` apply."),
    key("sql", Shape::Text, "Healthy when it gives a row whose first value is not false, 0 or null."),
    key("interval", Shape::Duration, "The time between tests.").default("500ms"),
    key("timeout", Shape::Duration, "How long one test may take.").default("2s"),
];

#[rustfmt::skip]
pub const ABORT: &[Key] = &[
    key("condition", Shape::Json(r#"{"type": "string", "pattern": "^(un)?healthy_agents *[<>]=? *[0-9.]+ *%?$"}"#),
        r#"`healthy_agents` or `unhealthy_agents`; then `<`, `<=`, `>` or `>=`; then a percentage or a number. For example `"healthy_agents < 50%"` or `"unhealthy_agents > 3"`."#).required(),
    key("window", Shape::Duration, "The run aborts and rolls back once the condition has held this long without a break. A window longer than `duration` gets a warning.").default("0s"),
];

/// `false` takes a preset's value away.
const SQL_OR_FALSE: Shape = Shape::Either(&Shape::Text, r#"{"const": false}"#);
const DURATION_OR_FALSE: Shape = Shape::Either(&Shape::Duration, r#"{"const": false}"#);

#[rustfmt::skip]
pub const QUEUE: &[Key] = &[
    key("preset", Shape::Choice(|| Preset::all().iter().map(|it| it.name.as_str()).collect()), "{choices}. It gives the other keys [their defaults](queues.md#presets), and `false` takes one away."),
    key("schema", Shape::Text, "The schema of the preset's tables.").otherwise("the queue's own"),
    key("tasks", SQL_OR_FALSE, "A query for each task's `id` and `state`, and optionally its `owner` and `attempts`. Columns go by these names, or else in this order."),
    key("executions", SQL_OR_FALSE, "A query that gives a `task_id` each time a task's work took effect. With no column of that name, the first is read."),
    key("live_owners", SQL_OR_FALSE, "A query for the owners that are alive, where the queue keeps a register of its workers."),
    key("delivery", Shape::Choice(Delivery::names), "What the queue promises: {choices}.").otherwise("the preset's, or `exactly-once`"),
    key("lease", DURATION_OR_FALSE, "How long a claim on a task lasts before another worker may take it over."),
    key("longest_task", DURATION_OR_FALSE, "How long a task may run. With it, a stuck task is told from a long one for certain, and sooner.").otherwise("from the run"),
    key("expire_leases", SQL_OR_FALSE, "SQL that ends the claims, so that the run need not wait out a long lease."),
];

#[rustfmt::skip]
pub const EXPECT: &[Key] = &[
    key("recover_within", Shape::Duration, "The longest that recovery may take."),
    key("recover_within_attempts", Shape::AtLeast(1), "The most attempts to connect that recovery may take."),
    key("storm_rate", Shape::AtLeast(1), "The most attempts a second that one agent may keep up for a second.").default("20"),
    key("hung_after", Shape::Duration, "The longest that an agent may wait for one answer, or go without trying to reconnect."),
    key("locks_freed_within", Shape::Duration, "The longest that the server may hold a lock for a dead connection."),
    key("transactions_end_within", Shape::Duration, "The longest that a transaction may stay open after a hit."),
    key("no_rows", Shape::TEXTS, "A query, or a list of them, that must give no rows after the run, [work in progress aside](findings.md#work-in-progress)."),
    key("command", Shape::Command, "Your own invariant: it runs once the work is at rest, finds the database in `DATABASE_URL`, and must exit 0. Its flag is `--check`."),
    key("no_logs", Shape::TEXTS, "A regex, or a list of them, that no line of the agents' output may match."),
    key("allow", Shape::List(&Shape::Choice(FindingKind::names)), r#"Kinds of finding that are only noted, such as `["crashed-agent"]`."#),
];

pub fn health(section: &Section, has_database: bool) -> Option<Health> {
    let interval = section.get_or_default("interval", positive_duration);
    let timeout = section.get_or_default("timeout", positive_duration);
    let help = "give one of `command`, `http` and `sql`";
    let key = section.only_one_of(&["command", "http", "sql"], help);
    if key.is_none() && section.is_present() && section.is_sound() {
        section.error_here(Problem::new("[health] does not say what to test").help(help));
    }
    if key == Some("sql") && !has_database {
        let problem = Problem::new("the health test has no database to run its SQL in");
        section.error("sql", problem.help(ADD_A_DSN));
    }
    let probe = match key? {
        "command" => HealthCheck::Command(section.get("command", argv)?),
        "http" => HealthCheck::Http(section.get("http", http_url)?),
        _ => HealthCheck::Sql(section.get("sql", text)?),
    };
    Some(Health {
        probe,
        interval,
        timeout,
    })
}

fn http_url(node: &Node) -> Result<String, Problem> {
    let url = text(node)?;
    let uri = url.parse::<hyper::Uri>().unwrap_or_default();
    match uri.scheme_str() {
        Some("http" | "https") => Ok(url),
        _ => Err(Problem::new("this is not an http:// or https:// URL")
            .help("write it like \"http://127.0.0.1:8080/health\"")),
    }
}

pub fn abort(section: &Section, length: Option<Duration>) -> Option<Abort> {
    if !section.is_present() {
        return None;
    }
    let window = section.get_or_default("window", duration);
    if let Some(length) = length.filter(|&length| window > length) {
        let length = span(length);
        let cause = format!("`window` is longer than the {length} that faults run");
        let problem = Problem::new(cause).help("the abort cannot cut them short");
        section.warn("window", problem.for_author());
    }
    let condition = section.require("condition", "\"healthy_agents < 50%\"", condition)?;
    let is_floor = matches!(condition.comparison, Comparison::Below | Comparison::AtMost);
    if is_floor != (condition.counted == Counted::HealthyAgents) {
        let problem = Problem::new("the condition holds when the agents are well");
        let help = "it says when to abort, so check its sign";
        section.warn("condition", problem.help(help));
    }
    Some(Abort { condition, window })
}

pub fn queue(section: &Section, has_database: bool) -> Option<Queue> {
    if !section.is_present() {
        return None;
    }
    let delivery = section.get("delivery", variant("delivery"));
    let preset = preset::defaults(section);
    let sql = |key, default| overridden(section, key, text, default);
    let time = |key, default| overridden(section, key, positive_duration, default);
    let queue = Queue {
        tasks: sql("tasks", preset.tasks),
        executions: sql("executions", preset.executions),
        live_owners: sql("live_owners", preset.live_owners),
        longest_task: time("longest_task", preset.longest_task),
        delivery: delivery.unwrap_or(preset.delivery),
        lease: time("lease", preset.lease),
        expire_leases: sql("expire_leases", preset.expire_leases),
    };
    if section.is_sound() && queue.tasks.is_none() && queue.executions.is_none() {
        let problem = Problem::new("[queue] has no query, so nothing could be checked");
        section.error_here(problem.help("give a `preset`, or `tasks`, `executions` or both"));
    }
    for key in ["live_owners", "longest_task"] {
        if section.has(key) && section.is_sound() && queue.tasks.is_none() {
            let problem = Problem::new(format!("`{key}` has no tasks to speak of"));
            section.warn(key, problem.help("give `tasks` too"));
        }
    }
    if !has_database {
        let problem = Problem::new("the checks of [queue] are skipped, as there is no database");
        section.warn("", problem.help(ADD_A_DSN));
    }
    Some(queue)
}

pub fn expect(section: &Section, has_database: bool, settle: Duration) -> Expect {
    let count = |key| section.get(key, |node| integer(node, 1..=u32::MAX));
    let texts = |key, read| section.get(key, |it| list(it, read)).unwrap_or_default();
    let expect = Expect {
        recover_within: section.get("recover_within", positive_duration),
        recover_within_attempts: count("recover_within_attempts"),
        storm_rate: count("storm_rate"),
        hung_after: section.get("hung_after", positive_duration),
        locks_freed_within: section.get("locks_freed_within", positive_duration),
        transactions_end_within: section.get("transactions_end_within", positive_duration),
        no_rows: texts("no_rows", text),
        command: section.get("command", argv),
        no_logs: texts("no_logs", regex),
        allow: texts("allow", finding_kind),
    };
    if !has_database && !expect.no_rows.is_empty() {
        let problem = Problem::new("`no_rows` is skipped, as there is no database");
        section.warn("no_rows", problem.help(ADD_A_DSN));
    }
    if expect.recover_within.is_some_and(|limit| limit > settle) {
        let settle = span(settle);
        let cause = format!("the run waits only {settle} for recovery after rollback");
        let help = "make `settle` at least as long as `recover_within`";
        section.warn("recover_within", Problem::new(cause).help(help));
    }
    expect
}

fn finding_kind(node: &Node) -> Result<String, Problem> {
    variant::<FindingKind>("kind of finding")(node).map(|kind| kind.name().into())
}
