//! A fault's `kind`, with the keys that belong to it.

use super::act;
use crate::experiment::input::{Node, Problem, Section, keys, one_of, quoted};
use crate::experiment::values::{self, choice, duration, integer, positive_duration, scalar, text};
use crate::experiment::{DATABASE, Direction, ErrorCode, Kind};

type Reader = fn(&Section) -> Option<Kind>;

/// Each kind, its own keys, and how it is read.
const KINDS: [(&str, &[&str], Reader); 20] = [
    ("reset", &[], |_| Some(Kind::Reset)),
    ("close", &[], |_| Some(Kind::Close)),
    ("refuse", &[], |_| Some(Kind::Refuse)),
    ("blackhole", &["direction"], blackhole),
    ("stall", &[], |_| Some(Kind::Stall)),
    ("orphan", &[], |_| Some(Kind::Orphan)),
    ("vanish", &[], |_| Some(Kind::Vanish)),
    ("latency", &["delay", "jitter"], latency),
    ("bandwidth", &["rate"], bandwidth),
    ("loss", &["percent", "direction"], loss),
    ("error", &["sqlstate", "status", "message"], error),
    ("corrupt", &[], |_| Some(Kind::Corrupt)),
    ("kill", &["signal", "listener"], act::kill),
    ("freeze", &["listener"], act::freeze),
    ("throttle", &["cpu"], act::throttle),
    ("memory", &["limit"], act::memory),
    ("terminate", &[], |_| Some(Kind::Terminate)),
    ("restart", &["run"], act::restart),
    ("exhaust", &[], |_| Some(Kind::Exhaust)),
    ("command", &["run", "undo"], act::command),
];

const DEFAULT_SQLSTATE: &str = "57P01";
const DEFAULT_STATUS: u16 = 500;
/// The whole ErrorResponse has to fit in one segment.
const LONGEST_MESSAGE: usize = 512;
/// Some drivers and many retry loops look at the text, so it is the server's own.
const MESSAGES: [(&str, &str); 12] = [
    ("08006", "connection to client lost"),
    ("25006", "cannot execute UPDATE in a read-only transaction"),
    (
        "25P03",
        "terminating connection due to idle-in-transaction timeout",
    ),
    ("25P04", "terminating connection due to transaction timeout"),
    (
        "40001",
        "could not serialize access due to concurrent update",
    ),
    ("40P01", "deadlock detected"),
    ("53300", "sorry, too many clients already"),
    ("57014", "canceling statement due to statement timeout"),
    (
        "57P01",
        "terminating connection due to administrator command",
    ),
    (
        "57P02",
        "terminating connection because of crash of another server process",
    ),
    ("57P03", "the database system is starting up"),
    (
        "57P05",
        "terminating connection due to idle-session timeout",
    ),
];

pub fn read(section: &Section) -> Option<Kind> {
    let (name, own_keys, reader) = section.require("kind", "\"reset\"", |node| {
        choice(node, "kind", &KINDS, |(name, ..)| name)
    })?;
    for key in keys::of("fault").filter(|key| section.has(key) && !own_keys.contains(key)) {
        let owners = KINDS.iter().filter(|(_, keys, _)| keys.contains(&key));
        let owners = one_of(owners.map(|(name, ..)| *name));
        if !owners.is_empty() {
            let problem = Problem::new(format!("{name} takes no `{key}`"));
            section.error(key, problem.help(format!("`{key}` goes with {owners}")));
        }
    }
    reader(section)
}

fn direction(section: &Section) -> Direction {
    let all = [Direction::Both, Direction::Request, Direction::Reply];
    let read = |node: &Node| choice(node, "direction", &all, |direction| direction.name());
    section.get("direction", read).unwrap_or_default()
}

fn blackhole(section: &Section) -> Option<Kind> {
    let direction = direction(section);
    Some(Kind::Blackhole { direction })
}

fn latency(section: &Section) -> Option<Kind> {
    let jitter = section.get("jitter", duration).unwrap_or_default();
    let delay = section.require("delay", "\"50ms\"", positive_duration)?;
    Some(Kind::Latency { delay, jitter })
}

fn bandwidth(section: &Section) -> Option<Kind> {
    let bytes_per_second = section.require("rate", "\"1MB/s\"", values::rate)?;
    Some(Kind::Bandwidth { bytes_per_second })
}

fn loss(section: &Section) -> Option<Kind> {
    let direction = direction(section);
    let percent = section.require("percent", "10", values::percent)?;
    if percent == 0.0 {
        section.warn(
            "percent",
            Problem::new("with `percent = 0` no packet is lost"),
        );
    }
    Some(Kind::Loss { percent, direction })
}

fn error(section: &Section) -> Option<Kind> {
    let is_database = |node| values::word(node).is_ok_and(|word| word == DATABASE);
    let help = "`sqlstate` is for the database and `status` for an HTTP service; keep one";
    let is_for_postgres = match section.only_one_of(&["sqlstate", "status"], help) {
        Some(key) => key == "sqlstate",
        None => section.node("service").is_none_or(is_database),
    };
    let code = if is_for_postgres {
        let sqlstate = section.get("sqlstate", sqlstate);
        ErrorCode::Sqlstate(sqlstate.unwrap_or_else(|| DEFAULT_SQLSTATE.to_owned()))
    } else {
        let status = section.get("status", |node| integer(node, 400..=599));
        ErrorCode::Status(status.unwrap_or(DEFAULT_STATUS))
    };
    let message = section.get("message", message).unwrap_or_else(|| {
        let is_its = |known: &str| matches!(&code, ErrorCode::Sqlstate(own) if own == known);
        let known = MESSAGES.iter().find(|(known, _)| is_its(known));
        known
            .map_or("error injected by pgchaos", |(_, message)| message)
            .to_owned()
    });
    Some(Kind::Error { code, message })
}

fn sqlstate(node: &Node) -> Result<String, Problem> {
    let code = scalar(node, "an SQLSTATE")?;
    if code.len() == 5 && code.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Ok(code.to_ascii_uppercase());
    }
    Err(Problem::new(format!("{} is not an SQLSTATE", quoted(code)))
        .help("one has five digits or letters, such as \"57P01\" or \"53300\""))
}

fn message(node: &Node) -> Result<String, Problem> {
    match text(node)? {
        long if long.len() > LONGEST_MESSAGE => Err(Problem::new(format!(
            "the message is longer than the limit of {LONGEST_MESSAGE} bytes"
        ))),
        message => Ok(message),
    }
}
