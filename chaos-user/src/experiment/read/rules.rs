//! Which of a fault's keys make sense together, and why the others do not.

use chaos_ebpf::wire;

use crate::experiment::describe::span;
use crate::experiment::input::{Problem, Section, one_of};
use crate::experiment::{Connections, DATABASE, Direction, Fault, Kind, Matcher, When};

const WITH_MATCHER: [When; 6] = [
    When::BeforeStatement,
    When::InFlight,
    When::AfterStatement,
    When::InTransaction,
    When::BeforeCommit,
    When::AfterCommit,
];
const WITH_MIN_ROWS: [When; 3] = [When::AfterStatement, When::InTransaction, When::AfterCommit];
const WITH_AFTER_BYTES: [When; 2] = [When::Request, When::InFlight];

const ON_ANY_SERVICE: [When; 3] = [When::Now, When::Request, When::Connect];

pub fn check(section: &Section, fault: &Fault) {
    if fault.kind.is_act() {
        super::act::check_keys(section, fault);
    }
    protocol(section, fault);
    if !section.is_sound() {
        return;
    }
    trigger_keys(section, fault);
    matcher(section, fault);
    kind_and_trigger(section, fault);
    connections(section, fault);
    hold(section, fault);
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
    let refuse =
        |key, cause: String, help: &str| section.error(key, Problem::new(cause).help(help));
    if service == DATABASE {
        if section.has("status") {
            let help = "set `service` to an HTTP service, or use `sqlstate`";
            refuse(
                "status",
                "`status` is HTTP's, and the fault is on the database".into(),
                help,
            );
        }
        return;
    }
    let only_postgres =
        |what: &str| format!("{what} is for the database only, and the fault is on {service}");
    let keys = ["sql", "statement", "min_rows"];
    let triggers = format!(
        "the triggers for any service are {}",
        one_of(ON_ANY_SERVICE.map(When::name))
    );
    if let Some(key) = keys.into_iter().find(|key| section.has(key)) {
        refuse(key, only_postgres(&format!("`{key}`")), &triggers);
    } else if !ON_ANY_SERVICE.contains(&when) {
        refuse(
            "when",
            only_postgres(&format!("`when = \"{when}\"`")),
            &triggers,
        );
    } else if section.has("sqlstate") {
        refuse(
            "sqlstate",
            only_postgres("`sqlstate`"),
            "for an HTTP service, use `status`",
        );
    } else if fault.kind.is_http_error() && (when == When::Connect || section.has("after_bytes")) {
        let key = if when == When::Connect {
            "when"
        } else {
            "after_bytes"
        };
        let help = format!("leave `{key}` out, or use close or reset");
        refuse(
            key,
            "an HTTP error takes the place of the whole reply to a request".into(),
            &help,
        );
    }
}

fn trigger_keys(section: &Section, fault: &Fault) {
    let trigger = &fault.trigger;
    let only_with = |key: &str, triggers: &[When], reason: &str| {
        if !section.has(key) || triggers.contains(&trigger.when) {
            return;
        }
        let cause = match section.has("when") {
            true => format!(
                "`{key}` does not go with `when = \"{}\"`: {reason}",
                trigger.when
            ),
            false => format!("`{key}` needs a `when`, to say at which moment the fault lands"),
        };
        let choices = one_of(triggers.iter().map(|when| when.name()));
        section.error(
            key,
            Problem::new(cause).help(format!("set `when` to {choices}")),
        );
    };
    let matcher_key = match trigger.matcher {
        Some(Matcher::Statement(_)) => "statement",
        _ => "sql",
    };
    only_with(
        matcher_key,
        &WITH_MATCHER,
        "that trigger looks at no statement",
    );
    only_with(
        "min_rows",
        &WITH_MIN_ROWS,
        "the fault lands before a row count is known",
    );
    only_with(
        "after_bytes",
        &WITH_AFTER_BYTES,
        "that trigger does not land within a reply",
    );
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
    let key = if let Matcher::Sql(_) = matcher {
        "sql"
    } else {
        "statement"
    };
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
    let (direction, what, way_out) = match fault.kind {
        Kind::Blackhole { direction } | Kind::Loss { direction, .. } => (
            direction,
            format!("{kind} with `direction = \"{}\"`", direction.name()),
            "leave `direction` out",
        ),
        Kind::Latency { .. } | Kind::Bandwidth { .. } | Kind::Stall | Kind::Corrupt => (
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
    let problem = Problem::new(format!(
        "{what} meets only new connections, so it would never fire"
    ));
    section.error("connections", problem.help("leave `connections` out"));
}

fn hold(section: &Section, fault: &Fault) {
    if fault.hold.is_some() && matches!(fault.kind, Kind::Reset | Kind::Close | Kind::Error { .. })
    {
        let kind = fault.kind.name();
        let cause = format!("{kind} ends a connection at once, so there is nothing to `hold`");
        let help = "leave it out; `for` says how long the fault stays armed";
        section.error("hold", Problem::new(cause).help(help));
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
        let key = if fault.hold.is_some() {
            "hold"
        } else {
            "every"
        };
        let cause = format!("{kind} would not lift before `every` starts it again");
        let help = format!(
            "give it a shorter `hold`, such as `hold = \"{}\"`",
            span(every / 2)
        );
        section.error(key, Problem::new(cause).help(help));
    }
    if every.saturating_mul(fault.skip) >= fault.lasts {
        let cause = format!(
            "`skip` skips every firing in the fault's {}",
            span(fault.lasts)
        );
        section.warn("skip", Problem::new(cause).help("lower `skip` or `every`"));
    }
}
