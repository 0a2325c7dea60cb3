//! What the kinds that act on processes and servers need of the other keys.

use super::postgres::require_not_ssh;
use super::{Context, trigger};
use crate::experiment::input::{Node, Section};
use crate::experiment::kinds::{KINDS, ServerAndTarget};
use crate::experiment::{
    Amount, Connections, Fault, Selector, Server, Target, When, database, values,
};

/// Whether this fault, as it is written, finds what it hits without a target.
pub fn needs_no_target(fault: &Node) -> bool {
    let kind = fault.get("kind").and_then(|kind| values::word(kind).ok());
    let has = |key| fault.get(key).is_some();
    let kind = KINDS.iter().find(|it| Some(it.name) == kind.as_deref());
    has("listener") || has("run") || kind.is_some_and(|kind| !(kind.needs_target)())
}

/// The keys of the schedule and the trigger that mean nothing to this act.
pub fn check_keys(section: &Section, fault: &Fault) {
    let (kind, name) = (&fault.kind, fault.kind.name());
    let has_trigger = fault.trigger.when != When::Now;
    if has_trigger && !kind.takes_trigger() {
        let help = "time it with `at` and `every`, or have it follow another fault with `after`";
        let mut keys = trigger::KEYS.iter().map(|key| key.name);
        let key = keys.find(|key| section.has(key)).unwrap_or("when");
        section.refuse(key, format!("{name} takes no trigger"), help);
    } else if fault.pauses() {
        check_trigger_on_server(section, fault);
    } else if has_trigger {
        let cause = format!(
            "with a trigger, {name} hits the process whose connection trips it, and not a `listener`"
        );
        section.refuse("listener", cause, "keep one of the two");
    } else if !kind.ends_backends() {
        let cause = format!("{name} does not choose among connections");
        section.refuse("connections", cause, "leave `connections` out");
    } else if fault.connections == Connections::New && fault.every.is_none() {
        let cause = "terminate fires once, as it is armed, when no connection is new yet";
        let help = "add `every`, or leave `connections` out";
        section.refuse("connections", cause, help);
    }
    if kind.happens_once() {
        let cause = format!("{name} happens once in a run");
        section.refuse("every", &cause, "leave `every` out");
        if fault.times > Some(1) {
            section.refuse("times", cause, "leave `times` out");
        }
    }
    if !has_trigger && fault.service != database() {
        let help = "leave `service` out; to kill or freeze whoever serves a port, use `listener`";
        let cause = format!("{name} does not act on a service's connections");
        section.refuse("service", cause, help);
    }
}

fn check_trigger_on_server(section: &Section, fault: &Fault) {
    let (name, when) = (fault.kind.name(), fault.trigger.when);
    for key in ["after_bytes", "after_request_bytes"] {
        let cause = format!("{name} acts on the server, and cannot land within a message");
        section.refuse(
            key,
            cause,
            "leave it out, or use reset, close or a fatal error",
        );
    }
    if fault.kind.raises() && !matches!(when, When::BeforeStatement | When::BeforeCommit) {
        let cause = "an error that the session survives takes the place of a statement or a commit";
        let key = section.node("when").map_or("severity", |_| "when");
        section.refuse(
            key,
            cause,
            "set `when` to before-statement or before-commit",
        );
    } else if (fault.kind.ends_backends() || fault.kind.spares_sessions())
        && matches!(when, When::Connect | When::Login | When::Cancel)
    {
        let cause = format!("at `when = \"{when}\"` there is no session yet to {name}");
        section.refuse("when", cause, "use error, close or reset");
    }
    if fault.kind.raises() || fault.kind.ends_backends() {
        let cause = format!("{name} acts on the backend of a connection to the database");
        if fault.service != database() {
            section.refuse("service", cause, "leave `service` out");
        }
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
    let port = fault.kind.listener();
    if let Some(Err(problem)) = port.map(|port| require_not_ssh(port, context.allow)) {
        section.error("listener", problem);
    }
    let is_part_of_a_cgroup = target.is_some_and(|target| {
        matches!(target.selector, Selector::Cgroup(_))
            && (target.share != Amount::Percent(100.0) || fault.probability < 1.0)
    });
    let setting = ServerAndTarget {
        server,
        is_part_of_a_cgroup,
    };
    if let Some(problem) = fault.kind.unmet_need(&setting) {
        section.error("kind", problem);
    }
}
