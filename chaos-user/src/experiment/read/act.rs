//! The keys of the kinds that act on processes and servers, and what they need of the rest.

use super::Context;
use super::postgres::require_not_ssh;
use crate::experiment::input::{Node, Problem, Section};
use crate::experiment::values::{self, argv, integer};
use crate::experiment::{
    Amount, Connections, Fault, Kind, Selector, Server, Signal, Target, When, database,
};

pub fn kill(section: &Section) -> Option<Kind> {
    Some(Kind::Kill {
        signal: section
            .get("signal", values::signal)
            .unwrap_or(Signal::KILL),
        listener: listener(section),
    })
}

pub fn freeze(section: &Section) -> Option<Kind> {
    let listener = listener(section);
    Some(Kind::Freeze { listener })
}

pub fn throttle(section: &Section) -> Option<Kind> {
    let cpu = section.require("cpu", "\"10%\"", values::cpu)?;
    Some(Kind::Throttle { cpu })
}

pub fn memory(section: &Section) -> Option<Kind> {
    let limit = section.require("limit", "\"64MiB\"", values::memory_limit)?;
    Some(Kind::Memory { limit })
}

pub fn restart(section: &Section) -> Option<Kind> {
    let run = section.get("run", argv);
    Some(Kind::Restart { run })
}

pub fn command(section: &Section) -> Option<Kind> {
    let undo = section.get("undo", argv);
    let run = section.require("run", "\"./break.sh\"", argv)?;
    Some(Kind::Command { run, undo })
}

fn listener(section: &Section) -> Option<u16> {
    section.get("listener", |node| integer(node, 1..=u16::MAX))
}

/// Whether this fault, as it is written, finds what it hits without a target.
pub fn needs_no_target(fault: &Node) -> bool {
    let kind = fault.get("kind").and_then(|kind| values::word(kind).ok());
    let has = |key| fault.get(key).is_some();
    has("listener") || has("run") || matches!(kind.as_deref(), Some("exhaust" | "command"))
}

/// The keys of the schedule and the trigger that mean nothing to this act.
pub fn check_keys(section: &Section, fault: &Fault) {
    let (kind, name) = (&fault.kind, fault.kind.name());
    let refuse = |key: &str, cause: String, help: &str| {
        if section.has(key) {
            section.error(key, Problem::new(cause).help(help));
        }
    };
    let has_trigger = fault.trigger.when != When::Now;
    let trigger_key = if section.has("when") {
        "when"
    } else {
        "after_bytes"
    };
    if has_trigger && !matches!(kind, Kind::Kill { .. } | Kind::Freeze { .. }) {
        let help = "time it with `at` and `every`; kill, freeze and the faults on connections take triggers";
        refuse(trigger_key, format!("{name} takes no trigger"), help);
    } else if has_trigger {
        let cause = format!(
            "with a trigger, {name} hits the process whose connection trips it, and not a `listener`"
        );
        refuse("listener", cause, "keep one of the two");
    } else if *kind != Kind::Terminate {
        let cause = format!("{name} does not choose among connections");
        refuse("connections", cause, "leave `connections` out");
    } else if fault.connections == Connections::New && fault.every.is_none() {
        let cause = "terminate fires once, as it is armed, when no connection is new yet".into();
        refuse(
            "connections",
            cause,
            "add `every`, or leave `connections` out",
        );
    }
    if !has_trigger && fault.service != database() {
        let help = "leave `service` out; to kill or freeze whoever serves a port, use `listener`";
        refuse(
            "service",
            format!("{name} does not act on a service's connections"),
            help,
        );
    }
    match kind {
        Kind::Restart { run: None } => {}
        Kind::Restart { .. } => refuse(
            "hold",
            "`run` stops the server and starts it again, so there is nothing to `hold`".into(),
            "to keep it down, use the kind command: stop it in `run`, and start it in `undo`",
        ),
        Kind::Command { undo: None, .. } => refuse(
            "hold",
            "a command with no `undo` has nothing to `hold`".into(),
            "add `undo`, or leave `hold` out",
        ),
        kind if !kind.lasts() => refuse(
            "hold",
            format!("{name} is over at once, so there is nothing to `hold`"),
            "leave it out; `for` says how long the fault stays armed",
        ),
        _ => {}
    }
}

/// What the act needs of the server and the target.
pub fn check_setting(
    section: &Section,
    fault: &Fault,
    server: &Server,
    target: Option<&Target>,
    context: &Context,
) {
    let name = fault.kind.name();
    if let Some(Err(problem)) = fault
        .kind
        .listener()
        .map(|port| require_not_ssh(port, context.allow))
    {
        section.error("listener", problem);
    }
    let is_part_of_a_cgroup = target.is_some_and(|target| {
        matches!(target.selector, Selector::Cgroup(_))
            && (target.share != Amount::Percent(100.0) || fault.probability < 1.0)
    });
    let (cause, help) = match (&fault.kind, server) {
        (Kind::Terminate | Kind::Exhaust, Server::Existing { dsn: None, .. }) => (
            format!("{name} has to log in to the database"),
            "give it a `dsn`",
        ),
        (Kind::Restart { run: None }, Server::Existing { .. }) => (
            "pgchaos did not start this server, so it does not know how to restart it".into(),
            "give the fault a `run`, such as \"systemctl restart postgresql\"; or, with `pgchaos run` and a command as the target, leave out the dsn and the port for a disposable server",
        ),
        (Kind::Throttle { .. } | Kind::Memory { .. }, _) if is_part_of_a_cgroup => (
            format!("{name} limits a target cgroup as a whole, and cannot take a part of it"),
            "leave out `share` and `probability`, or aim at processes, units or containers",
        ),
        _ => return,
    };
    section.error("kind", Problem::new(cause).help(help));
}
