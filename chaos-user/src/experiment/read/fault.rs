//! `[[fault]]`: each key by itself. The rules across keys are in `rules`.

use std::time::Duration;

use super::services::Services;
use super::{one_line, rules, trigger};
use crate::experiment::describe::span;
use crate::experiment::input::{Problem, Section};
use crate::experiment::keys::{Group, Key, Shape, key};
use crate::experiment::kinds::{self, KINDS};
use crate::experiment::values::{self, duration, integer, positive_duration, variant};
use crate::experiment::words::Word;
use crate::experiment::{Connections, DATABASE, Fault, When, database};

#[rustfmt::skip]
pub const KEYS: &[Key] = &[
    key("kind", Shape::Choice(|| KINDS.iter().map(|kind| kind.name).collect()), "What is done to [connections](faults.md), or to [processes and the server](process-faults.md): {choices}.").required(),
    key("name", Shape::Text, "What another fault's `after` calls it."),
    key("after", Shape::Text, "The `name` of the fault whose first firing [arms this one](failovers.md#chains)."),
    key("at", Shape::Duration, "When the fault is armed, counted from the baseline's end, or from the firing of `after`. It must be less than `duration`.")
        .default("0s").flag(Group::Schedule, "TIME", "When the fault is armed [default: {default}]"),
    key("for", Shape::Duration, "How long it stays armed. If it runs past `duration`, it is cut to fit, with a warning.")
        .otherwise("the rest").flag(Group::Schedule, "TIME", "How long it stays armed [default: 60s, or until the command ends]"),
    key("every", Shape::Duration, "Fire again at this interval. With a trigger, the least time between firings.")
        .flag(Group::Schedule, "TIME", "Fire again at this interval; with a trigger, the least time between firings"),
    key("hold", Shape::Duration, "How long each firing of a lasting kind lasts. For `orphan` and `vanish`, how long the connection is left half open; for `error`, the gap between the FATAL and the close.")
        .otherwise("until the fault ends").flag(Group::Schedule, "TIME", "How long each firing of a lasting kind lasts [default: until the fault ends]"),
    key("times", Shape::AtLeast(1), "At most so many firings in all.")
        .otherwise("no limit").flag(Group::Schedule, "N", "Fire at most so many times"),
    key("skip", Shape::AtLeast(0), "Let so many pass first.")
        .default("0").flag(Group::Schedule, "N", "Let so many matches pass first"),
    key("probability", Shape::OrPercentage(r#"{"type": "number", "minimum": 0, "maximum": 1}"#), r#"The chance for each connection or match, drawn from the seed: `0.3` or `"30%"`."#)
        .default("1").flag(Group::Schedule, "CHANCE", "The chance for each connection or match, such as 0.3 or 30%"),
    key("connections", Shape::Choice(Connections::names), "{choices}, by whether a connection was open when the fault was armed.")
        .default("all").flag(Group::Schedule, "WHICH", "{choices} [default: {default}]"),
    key("service", Shape::Json(r#"{"type": ["string", "integer"], "minLength": 1, "minimum": 1, "maximum": 65535}"#),
        r#"Whose connections it hits: `database`, a name from `[services]`, `"HOST:PORT"` or a port."#).default(DATABASE),
];

/// What bounds a fault, and so what `for` defaults to.
#[derive(Clone, Copy)]
pub enum Timeline {
    /// The experiment's duration.
    Within(Duration),
    /// No bound; by default the fault lasts so long.
    OpenFor(Duration),
    /// No bound; by default the fault lasts until then.
    OpenUntil(Duration),
}

pub fn read(section: &Section, timeline: Timeline, services: &mut Services) -> Option<Fault> {
    let kind = kinds::read(section);
    let service = section.get("service", |node| services.choose(node));
    let at = section.get_or_default("at", duration);
    let lasts = lasts(section, at, timeline);
    let every = section.get("every", positive_duration);
    let hold = section.get("hold", positive_duration);
    let times = section.get("times", |node| integer(node, 1..=u32::MAX));
    let skip = section.get_or_default("skip", |node| integer(node, 0..=u32::MAX));
    let probability = section.get_or_default("probability", values::probability);
    let connections = section.get_or_default("connections", variant("choice of connections"));
    let (name, after) = (
        section.get("name", one_line),
        section.get("after", one_line),
    );
    let trigger = trigger::read(section, kind.as_ref());
    let kind = kind?;
    let times = times.or((kind.happens_once() && trigger.when != When::Now).then_some(1));
    let fault = Fault {
        kind,
        name,
        after,
        service: service.unwrap_or_else(database),
        at,
        lasts,
        every,
        hold,
        times,
        skip,
        probability,
        connections,
        trigger,
    };
    if section.is_sound() {
        rules::check(section, &fault);
    }
    Some(fault)
}

fn lasts(section: &Section, at: Duration, timeline: Timeline) -> Duration {
    let written = section.get("for", positive_duration);
    let length = match timeline {
        Timeline::Within(length) => length,
        Timeline::OpenUntil(end) if at < end => return written.unwrap_or(end - at),
        Timeline::OpenUntil(default) | Timeline::OpenFor(default) => {
            return written.unwrap_or(default);
        }
    };
    let rest = length.saturating_sub(at);
    if rest.is_zero() {
        let cause = format!("`at` is not within the duration of {}", span(length));
        let help = "lower it, or raise `duration`";
        section.error("at", Problem::new(cause).help(help));
    } else if written.is_some_and(|written| written > rest) {
        let cause = format!("`for` runs past the duration, and is cut to {}", span(rest));
        section.warn("for", Problem::new(cause).for_author());
    }
    written.map_or(rest, |written| written.min(rest))
}
