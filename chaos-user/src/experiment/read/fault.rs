//! `[[fault]]`: each key by itself. The rules across keys are in `rules`.

use std::time::Duration;

use super::services::Services;
use super::{kind, rules};
use crate::experiment::describe::span;
use crate::experiment::input::{Node, Problem, Section};
use crate::experiment::values::{self, choice, duration, integer, positive_duration, text};
use crate::experiment::{Connections, Fault, Matcher, Trigger, When, database};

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
    let kind = kind::read(section);
    let service = section.get("service", |node| services.choose(node));
    let at = section.get("at", duration).unwrap_or_default();
    let lasts = lasts(section, at, timeline);
    let every = section.get("every", positive_duration);
    let hold = section.get("hold", positive_duration);
    let times = section.get("times", |node| integer(node, 1..=u32::MAX));
    let skip = section.get("skip", |node| integer(node, 0..=u32::MAX));
    let probability = section.get("probability", values::probability);
    let connections = section.get("connections", connections);
    let mut trigger = trigger(section);
    // An HTTP error is the answer to a request: an idle client could make nothing of one.
    if trigger.when == When::Now && kind.as_ref().is_some_and(|kind| kind.is_http_error()) {
        trigger.when = When::Request;
    }
    let fault = Fault {
        kind: kind?,
        service: service.unwrap_or_else(database),
        at,
        lasts,
        every,
        hold,
        times,
        skip: skip.unwrap_or(0),
        probability: probability.unwrap_or(1.0),
        connections: connections.unwrap_or_default(),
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
        section.error(
            "at",
            Problem::new(cause).help("lower it, or raise `duration`"),
        );
    } else if written.is_some_and(|written| written > rest) {
        let cause = format!("`for` runs past the duration, and is cut to {}", span(rest));
        section.warn("for", Problem::new(cause).for_author());
    }
    written.map_or(rest, |written| written.min(rest))
}

fn connections(node: &Node) -> Result<Connections, Problem> {
    let all = [Connections::All, Connections::Existing, Connections::New];
    choice(node, "choice of connections", &all, |connections| {
        connections.name()
    })
}

fn trigger(section: &Section) -> Trigger {
    let when = section.get("when", |node| {
        choice(node, "trigger", &When::ALL, |when| when.name())
    });
    let help = "`sql` matches a part of a statement and `statement` all of it; keep one";
    let matcher = match section.only_one_of(&["sql", "statement"], help) {
        Some("sql") => section.get("sql", text).map(Matcher::Sql),
        _ => section.get("statement", text).map(Matcher::Statement),
    };
    let after_bytes = section.get("after_bytes", values::bytes);
    // A count of the reply's bytes starts when the request leaves, however that is put.
    let when = match (when.unwrap_or_default(), after_bytes) {
        (When::Now, Some(_)) if matcher.is_none() => When::Request,
        (When::Now | When::AfterStatement, Some(_)) => When::InFlight,
        (when, _) => when,
    };
    Trigger {
        when,
        matcher,
        min_rows: section.get("min_rows", |node| integer(node, 0..=u32::MAX.into())),
        after_bytes,
    }
}
