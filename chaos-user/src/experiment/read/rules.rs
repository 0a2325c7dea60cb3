//! Which of a fault's keys make sense together, and why the others do not.

use chaos_ebpf::wire;

use crate::experiment::describe::span;
use crate::experiment::input::{Problem, Section, one_of};
use crate::experiment::{
    Behaviour, Connections, DATABASE, Direction, Fault, Kind, Matcher, When, behaviour,
};

const WITH_MATCHER: [When; 6] = [
    When::BeforeStatement,
    When::InFlight,
    When::AfterStatement,
    When::InTransaction,
    When::BeforeCommit,
    When::AfterCommit,
];
/// A key, the triggers that it goes with, and why it goes with no other.
#[rustfmt::skip]
const TRIGGER_KEYS: [(&str, &[When], &str); 8] = [
    ("sql", &WITH_MATCHER, "that trigger looks at no statement"),
    ("statement", &WITH_MATCHER, "that trigger looks at no statement"),
    ("min_rows", &[When::AfterStatement, When::InTransaction, When::AfterCommit], "the fault lands before a row count is known"),
    ("after_bytes", &[When::Request, When::InFlight], "that trigger does not land within a reply"),
    ("after_request_bytes", &[When::Request, When::InFlight], "that trigger does not land within a request"),
    ("idle_for", &[When::Idle], "that trigger does not wait for silence"),
    ("method", &[When::Reply, When::Request], "that trigger looks at no HTTP request"),
    ("path", &[When::Reply, When::Request], "that trigger looks at no HTTP request"),
];

const ON_ANY_SERVICE: [When; 4] = [When::Now, When::Request, When::Reply, When::Connect];

pub fn check(section: &Section, fault: &Fault) {
    if fault.kind.is_act() {
        super::act::check_keys(section, fault);
        hold(section, fault);
    }
    protocol(section, fault);
    if !section.is_sound() {
        return;
    }
    trigger_keys(section, fault);
    matcher(section, fault);
    kind_and_trigger(section, fault);
    connections(section, fault);
    if !fault.kind.is_act() {
        hold(section, fault);
    }
    if fault.trigger.when == When::Now {
        sweeps(section, fault);
    }
    if fault.probability == 0.0 {
        let cause = "with `probability = 0` the fault never fires, so the run is inconclusive";
        section.warn("probability", Problem::new(cause));
    }
}

/// What only Postgres has, and what only HTTP has.
fn protocol(section: &Section, fault: &Fault) {
    let (service, when) = (&fault.service, fault.trigger.when);
    if service == DATABASE {
        let mut keys = [
            ("status", "`sqlstate`"),
            ("method", "`sql`"),
            ("path", "`sql`"),
        ]
        .to_vec();
        if when == When::Reply && fault.trigger.request_line().is_none() {
            keys.push(("when", "after-statement or after-commit"));
        }
        for (key, instead) in keys {
            let value = if key == "when" { " = \"reply\"" } else { "" };
            let cause = format!("`{key}{value}` is HTTP's, and the fault is on the database");
            let help = format!("set `service` to an HTTP service, or use {instead}");
            section.refuse(key, cause, help);
        }
        return;
    }
    let only_postgres = |key: &str, value: &str, help: &str| {
        let cause =
            format!("`{key}{value}` is for the database only, and the fault is on {service}");
        section.error(key, Problem::new(cause).help(help));
    };
    let keys = ["sql", "statement", "min_rows", "idle_for"];
    let triggers = one_of(ON_ANY_SERVICE.map(When::name));
    let triggers = format!("the triggers for any service are {triggers}");
    if let Some(key) = keys.into_iter().find(|key| section.has(key)) {
        only_postgres(key, "", &triggers);
    } else if !ON_ANY_SERVICE.contains(&when) {
        only_postgres("when", &format!(" = \"{when}\""), &triggers);
    } else if let Some(key) = ["sqlstate", "severity"]
        .into_iter()
        .find(|it| section.has(it))
    {
        only_postgres(key, "", "for an HTTP service, use `status`");
    } else if fault.kind.is_http_error() {
        let key = match when {
            When::Connect | When::Reply => "when",
            _ if section.has("after_request_bytes") => "after_request_bytes",
            _ => "after_bytes",
        };
        let cause = "an HTTP error takes the place of the whole reply to a request";
        let help = format!("leave `{key}` out, or use close or reset");
        section.refuse(key, cause, help);
    }
}

fn trigger_keys(section: &Section, fault: &Fault) {
    let (trigger, when) = (&fault.trigger, fault.trigger.when);
    for (key, triggers, reason) in TRIGGER_KEYS.iter().filter(|row| !row.1.contains(&when)) {
        let cause = match section.has("when") {
            true => format!("`{key}` does not go with `when = \"{when}\"`: {reason}"),
            false => format!("`{key}` needs a `when`, to say at which moment the fault lands"),
        };
        let choices = one_of(triggers.iter().map(|when| when.name()));
        section.refuse(key, cause, format!("set `when` to {choices}"));
    }
    if trigger.min_rows.is_some() && trigger.matcher.is_none() {
        let problem = Problem::new("`min_rows` needs to know which statement's rows to count");
        section.error("min_rows", problem.help("add `sql` or `statement`"));
    }
    let names_a_copy = |it: &Matcher| it.text().to_lowercase().contains("copy");
    if when == When::InFlight && !trigger.matcher.as_ref().is_some_and(names_a_copy) {
        let cause =
            "with a statement, `after_request_bytes` counts the data of a COPY, and none is named";
        let help = "name one, as in `sql = \"copy orders\"`; for any long request, set `when` to request and leave the statement out";
        section.refuse("after_request_bytes", cause, help);
    }
}

/// What the kernel's parser could not be given.
fn matcher(section: &Section, fault: &Fault) {
    let Some(matcher) = &fault.trigger.matcher else {
        return;
    };
    let key = section.node("sql").map_or("statement", |_| "sql");
    let alone = wire::Matcher {
        when: Some(wire::When::BeforeStatement),
        pattern: Some(matcher.pattern()),
        min_rows: None,
    };
    if let Err(error) = wire::compile(&[alone]) {
        section.error(key, Problem::new(error.to_string()));
    }
}

fn kind_and_trigger(section: &Section, fault: &Fault) {
    let (kind, when) = (fault.kind.name(), fault.trigger.when);
    let (direction, what, way_out) = match behaviour(fault) {
        _ if fault.kind.is_act() => return,
        Behaviour::Drop { direction, .. } => (
            direction,
            format!("{kind} with `direction = \"{}\"`", direction.name()),
            "leave `direction` out",
        ),
        Behaviour::Relay(_) => (
            Direction::Reply,
            kind.to_owned(),
            "use blackhole to hold the request back",
        ),
        _ => return,
    };
    if fault.trigger.after_request_bytes.is_some() {
        if direction == Direction::Reply {
            let cause =
                format!("{what} acts on replies only, so the whole request would get through");
            section.refuse(
                "after_request_bytes",
                cause,
                format!("use `after_bytes`, or {way_out}"),
            );
        }
        return;
    }
    let (cause, triggers) = match (direction, when) {
        (Direction::Request, When::Reply) => (
            format!("{what} acts on requests only, so the agent would get its reply"),
            "request",
        ),
        (Direction::Reply, When::BeforeStatement | When::BeforeCommit) => (
            format!(
                "{what} acts on replies only, so the server would get the request that {when} withholds"
            ),
            "in-flight, after-statement or after-commit",
        ),
        (Direction::Request, When::InFlight | When::AfterStatement | When::AfterCommit) => (
            format!(
                "{what} acts on requests only, so the agent would get the reply that {when} withholds"
            ),
            "before-statement or before-commit",
        ),
        _ => return,
    };
    let help = format!("set `when` to {triggers}, or {way_out}");
    section.error("when", Problem::new(cause).help(help));
}

fn connections(section: &Section, fault: &Fault) {
    let what = match fault.trigger.when {
        _ if fault.connections != Connections::Existing => return,
        When::Now if fault.kind == Kind::Refuse => "refuse".to_owned(),
        when @ (When::Connect | When::Login | When::Cancel) => format!("`when = \"{when}\"`"),
        _ => return,
    };
    let cause = format!("{what} meets only new connections, so it would never fire");
    section.refuse("connections", cause, "leave `connections` out");
}

fn hold(section: &Section, fault: &Fault) {
    let (kind, name) = (&fault.kind, fault.kind.name());
    // A FATAL comes at once, and its close may come later.
    if kind.is_over_at_once() && !(matches!(kind, Kind::Error { .. }) && kind.needs_plaintext()) {
        let ends = match kind.is_act() {
            true => "is over",
            false => "ends a connection",
        };
        let cause = format!("{name} {ends} at once, so there is nothing to `hold`");
        let help = "leave it out; `for` says how long the fault stays armed";
        section.refuse("hold", cause, help);
    } else if let Some(problem) = kind.why_no_hold().filter(|_| section.has("hold")) {
        section.error("hold", problem);
    }
}

/// Without a trigger, a fault fires by the clock.
fn sweeps(section: &Section, fault: &Fault) {
    let kind = fault.kind.name();
    if fault.kind.happens_once() {
        let cause = format!("without a `when`, {kind} fires only once, and `skip` would skip that");
        if fault.skip > 0 {
            section.refuse("skip", cause, "add `when` to count matches");
        }
        return;
    }
    let Some(every) = fault.every else {
        if fault.counts_connections() {
            return;
        }
        let once = format!("without `every` or `when`, {kind} fires only once");
        let help = "add `every` to repeat it, or `when` to count matches";
        if fault.skip > 0 {
            let cause = format!("{once}, and `skip` would skip that");
            section.error("skip", Problem::new(cause).help(help));
        } else if fault.times.is_some_and(|times| times > 1) {
            let cause = format!("{once}, whatever `times` says");
            section.warn("times", Problem::new(cause).help(help));
        }
        return;
    };
    let lifts = fault.kind.lasts() || fault.kind.affects_server() && fault.hold.is_some();
    if lifts && fault.hold.is_none_or(|hold| hold >= every) {
        let key = fault.hold.map_or("every", |_| "hold");
        let cause = format!("{kind} would not lift before `every` starts it again");
        let half = span(every / 2);
        let help = format!("give it a shorter `hold`, such as `hold = \"{half}\"`");
        section.error(key, Problem::new(cause).help(help));
    }
    if every.saturating_mul(fault.skip) >= fault.lasts {
        let lasts = span(fault.lasts);
        let cause = format!("`skip` skips every firing in the fault's {lasts}");
        section.warn("skip", Problem::new(cause).help("lower `skip` or `every`"));
    }
}
