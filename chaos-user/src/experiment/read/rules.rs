//! Which of a fault's keys make sense together, and why the others do not.

use chaos_ebpf::wire;

use crate::experiment::describe::span;
use crate::experiment::input::{Problem, Section, one_of};
use crate::experiment::{
    Behaviour, Connections, DATABASE, Direction, Fault, Kind, When, behaviour,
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
const TRIGGER_KEYS: [(&str, &[When], &str); 4] = [
    ("sql", &WITH_MATCHER, "that trigger looks at no statement"),
    ("statement", &WITH_MATCHER, "that trigger looks at no statement"),
    ("min_rows", &[When::AfterStatement, When::InTransaction, When::AfterCommit], "the fault lands before a row count is known"),
    ("after_bytes", &[When::Request, When::InFlight], "that trigger does not land within a reply"),
];

const ON_ANY_SERVICE: [When; 3] = [When::Now, When::Request, When::Connect];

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
        let cause = "`status` is HTTP's, and the fault is on the database";
        let help = "set `service` to an HTTP service, or use `sqlstate`";
        return section.refuse("status", cause, help);
    }
    let only_postgres = |key: &str, value: &str, help: &str| {
        let cause =
            format!("`{key}{value}` is for the database only, and the fault is on {service}");
        section.error(key, Problem::new(cause).help(help));
    };
    let keys = ["sql", "statement", "min_rows"];
    let triggers = one_of(ON_ANY_SERVICE.map(When::name));
    let triggers = format!("the triggers for any service are {triggers}");
    if let Some(key) = keys.into_iter().find(|key| section.has(key)) {
        only_postgres(key, "", &triggers);
    } else if !ON_ANY_SERVICE.contains(&when) {
        only_postgres("when", &format!(" = \"{when}\""), &triggers);
    } else if section.has("sqlstate") {
        only_postgres("sqlstate", "", "for an HTTP service, use `status`");
    } else if fault.kind.is_http_error() {
        let key = match when {
            When::Connect => "when",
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
    if fault.kind == Kind::Refuse && when != When::Now {
        let cause = format!("refuse turns a connection away before `when = \"{when}\"` can happen");
        let help = "leave `when` out, or use reset to end a connection at that moment";
        return section.error("when", Problem::new(cause).help(help));
    }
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
    let (cause, triggers) = match (direction, when) {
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
        _ if fault.kind == Kind::Refuse => "refuse".to_owned(),
        when @ (When::Connect | When::Cancel) => format!("`when = \"{when}\"`"),
        _ => return,
    };
    let cause = format!("{what} meets only new connections, so it would never fire");
    section.refuse("connections", cause, "leave `connections` out");
}

fn hold(section: &Section, fault: &Fault) {
    let (kind, name) = (&fault.kind, fault.kind.name());
    if kind.is_over_at_once() {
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
