//! The tables that say how a run is watched and judged.

use std::time::Duration;

use super::events::regex;
use super::postgres::ADD_A_DSN;
use super::preset::{self, overridden};
use crate::experiment::describe::span;
use crate::experiment::input::{Node, Problem, Section};
use crate::experiment::values::{
    argv, choice, condition, duration, integer, list, positive_duration, text,
};
use crate::experiment::{
    Abort, Comparison, Counted, Delivery, Expect, FINDING_KINDS, Health, Probe, Queue,
};

const DEFAULT_INTERVAL: Duration = Duration::from_millis(500);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(2);

pub fn health(section: &Section, has_database: bool) -> Option<Health> {
    let interval = section.get("interval", positive_duration);
    let timeout = section.get("timeout", positive_duration);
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
        "command" => Probe::Command(section.get("command", argv)?),
        "http" => Probe::Http(section.get("http", http_url)?),
        _ => Probe::Sql(section.get("sql", text)?),
    };
    Some(Health {
        probe,
        interval: interval.unwrap_or(DEFAULT_INTERVAL),
        timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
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
    let window = section.get("window", duration).unwrap_or_default();
    if let Some(length) = length.filter(|&length| window > length) {
        let cause = format!(
            "`window` is longer than the {} that faults run",
            span(length)
        );
        let problem = Problem::new(cause).help("the abort cannot cut them short");
        section.warn("window", problem.for_author());
    }
    let condition = section.require("condition", "\"healthy_agents < 50%\"", condition)?;
    let is_floor = matches!(condition.comparison, Comparison::Below | Comparison::AtMost);
    if is_floor != (condition.counted == Counted::HealthyAgents) {
        let problem = Problem::new("the condition holds when the agents are well");
        section.warn(
            "condition",
            problem.help("it says when to abort, so check its sign"),
        );
    }
    Some(Abort { condition, window })
}

pub fn queue(section: &Section, has_database: bool) -> Option<Queue> {
    if !section.is_present() {
        return None;
    }
    let deliveries = [Delivery::ExactlyOnce, Delivery::AtLeastOnce];
    let delivery = section.get("delivery", |node| {
        choice(node, "delivery", &deliveries, |d| d.name())
    });
    let preset = preset::defaults(section);
    let queue = Queue {
        tasks: overridden(section, "tasks", text, preset.tasks),
        executions: overridden(section, "executions", text, preset.executions),
        live_owners: overridden(section, "live_owners", text, preset.live_owners),
        longest_task: overridden(
            section,
            "longest_task",
            positive_duration,
            preset.longest_task,
        ),
        delivery: delivery.unwrap_or(preset.delivery),
        lease: overridden(section, "lease", positive_duration, preset.lease),
        expire_leases: overridden(section, "expire_leases", text, preset.expire_leases),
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
    let texts = |key, read| {
        section
            .get(key, |node| list(node, read))
            .unwrap_or_default()
    };
    let expect = Expect {
        recover_within: section.get("recover_within", positive_duration),
        recover_within_attempts: count("recover_within_attempts"),
        storm_rate: count("storm_rate"),
        hung_after: section.get("hung_after", positive_duration),
        locks_freed_within: section.get("locks_freed_within", positive_duration),
        transactions_end_within: section.get("transactions_end_within", positive_duration),
        no_rows: texts("no_rows", text),
        no_logs: texts("no_logs", regex),
        allow: texts("allow", finding_kind),
    };
    if !has_database && !expect.no_rows.is_empty() {
        let problem = Problem::new("`no_rows` is skipped, as there is no database");
        section.warn("no_rows", problem.help(ADD_A_DSN));
    }
    if expect.recover_within.is_some_and(|limit| limit > settle) {
        let cause = format!(
            "the run waits only {} for recovery after rollback",
            span(settle)
        );
        let help = "make `settle` at least as long as `recover_within`";
        section.warn("recover_within", Problem::new(cause).help(help));
    }
    expect
}

fn finding_kind(node: &Node) -> Result<String, Problem> {
    choice(node, "kind of finding", &FINDING_KINDS, |kind| kind).map(Into::into)
}
