//! The keys of `[[fault]]` that say at which moment it lands.

use chaos_ebpf::LONGEST_REQUEST_PATTERN;

use crate::experiment::input::{Node, Problem, Section, quoted};
use crate::experiment::keys::{Group, Key, Shape, key};
use crate::experiment::values::{self, integer, positive_duration, text, variant};
use crate::experiment::words::Word;
use crate::experiment::{Kind, Matcher, Trigger, When};

#[rustfmt::skip]
pub const KEYS: &[Key] = &[
    key("when", Shape::Choice(When::names), "The moment at which it lands: {choices}.")
        .default("now").flag(Group::Trigger, "TRIGGER", "{choices} [default: {default}]"),
    key("sql", Shape::Text, "A substring of the statement, blind to case and to runs of white space. It goes with the last six triggers.")
        .flag(Group::Trigger, "TEXT", "Only statements that contain this, case and spacing aside"),
    key("statement", Shape::Text, "A whole statement, literals aside, in place of `sql`.")
        .flag(Group::Trigger, "SQL", "Only this whole statement, literals aside"),
    key("min_rows", Shape::AtLeast(0), "Only when the matching statement touched at least so many rows. It needs `sql` or `statement`, and `after-statement`, `in-transaction` or `after-commit`.")
        .flag(Group::Trigger, "N", "Only when the statement touched at least so many rows"),
    key("after_bytes", Shape::SIZE, "Lets so much of the reply through first. It goes with no trigger, `request`, `in-flight` or `after-statement`.")
        .flag(Group::Trigger, "SIZE", "Let so much of the reply through first, such as 4096 or 1MB"),
    key("after_request_bytes", Shape::SIZE, "Lets so much of a request through first; with `sql` or `statement`, of the data of that COPY. It goes with no trigger, `request` or `in-flight`.")
        .flag(Group::Trigger, "SIZE", "Let so much of a request, or of a COPY's data, through first"),
    key("idle_for", Shape::Duration, "With `idle`: only a connection on which no packet has passed for so long, not even a keepalive.")
        .flag(Group::Trigger, "TIME", "With idle: only a connection that was silent for so long"),
    key("method", Shape::Text, "On an HTTP service: only requests with this method. It goes with `reply`, which is then the default, and `request`.")
        .flag(Group::Trigger, "METHOD", "On an HTTP service: only requests with this method"),
    key("path", Shape::Text, "The same for the path, without its query. `*` stands for one segment, and at the end for all the rest.")
        .flag(Group::Trigger, "PATH", "On an HTTP service: only requests for this path, such as /v1/orders/*/pay"),
];

/// Those by which the kernel tells a request's start.
const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
const LONGEST_PATH: usize = LONGEST_REQUEST_PATTERN - "OPTIONS ".len();

pub fn read(section: &Section, kind: Option<&Kind>) -> Trigger {
    let help = "`sql` matches a part of a statement and `statement` all of it; keep one";
    let matcher = match section.only_one_of(&["sql", "statement"], help) {
        Some("sql") => section.get("sql", text).map(Matcher::Sql),
        _ => section.get("statement", text).map(Matcher::Statement),
    };
    let help = "`after_bytes` counts the reply and `after_request_bytes` the request; keep one";
    section.only_one_of(&["after_bytes", "after_request_bytes"], help);
    let mut trigger = Trigger {
        when: section.get_or_default("when", variant("trigger")),
        matcher,
        min_rows: section.get("min_rows", |node| integer(node, 0..=u32::MAX.into())),
        after_bytes: section.get("after_bytes", values::bytes),
        after_request_bytes: section.get("after_request_bytes", values::bytes),
        idle_for: section.get("idle_for", positive_duration),
        method: section.get("method", method),
        path: section.get("path", path),
    };
    trigger.when = implied(&trigger, kind);
    trigger
}

/// The moment that the other keys stand for.
fn implied(trigger: &Trigger, kind: Option<&Kind>) -> When {
    match trigger.when {
        // A count of bytes starts when the request leaves, however that is put.
        When::Now if trigger.counts_bytes() && trigger.matcher.is_none() => When::Request,
        When::Now if trigger.counts_bytes() => When::InFlight,
        When::AfterStatement if trigger.after_bytes.is_some() => When::InFlight,
        // An HTTP error is the answer to a request: an idle client could make nothing of one.
        When::Now if kind.is_some_and(Kind::is_http_error) => When::Request,
        When::Now if kind.is_some_and(Kind::raises) => When::BeforeStatement,
        When::Now if trigger.request_line().is_some() => When::Reply,
        When::Now if trigger.idle_for.is_some() => When::Idle,
        when => when,
    }
}

fn method(node: &Node) -> Result<String, Problem> {
    let written = text(node)?;
    match written.trim().to_ascii_uppercase() {
        known if METHODS.contains(&known.as_str()) => Ok(known),
        _ => Err(Problem::new(format!("unknown method {}", quoted(&written)))
            .help(format!("use one of {}", METHODS.join(", ")))),
    }
}

fn path(node: &Node) -> Result<String, Problem> {
    let path = text(node)?.trim().to_owned();
    let is_misplaced = |(at, _)| !matches!(path.as_bytes().get(at + 1), None | Some(b'/'));
    let (cause, help) = if !path.starts_with('/') {
        (
            "a path starts with /",
            "leave out the scheme and the host, as in \"/v1/charges\"",
        )
    } else if path.contains(['?', '#']) {
        (
            "a request is matched without its query",
            "leave out the ? and what follows it",
        )
    } else if !path.bytes().all(|byte| byte.is_ascii_graphic()) {
        (
            "a path is matched as it is sent",
            "percent-encode spaces and what is not ASCII, as in %20",
        )
    } else if path.match_indices('*').any(is_misplaced) {
        (
            "a * stands for the rest of a segment",
            "put a / after it, or nothing, as in \"/orders/*/pay\"",
        )
    } else if path.len() > LONGEST_PATH {
        let cause = format!("the path is longer than the limit of {LONGEST_PATH} bytes");
        return Err(Problem::new(cause).help("end it sooner, with a *"));
    } else {
        return Ok(path);
    };
    Err(Problem::new(cause).help(help))
}
