//! `error`: a FATAL that ends the session, an ERROR that it survives, or an HTTP error.

use super::fatal::Fatal;
use super::http_error::HttpError;
use super::*;
use crate::experiment::DATABASE;
use crate::experiment::input::quoted;
use crate::experiment::values::{integer, scalar, text, variant};
use crate::experiment::words::{Word, words};

/// The whole ErrorResponse has to fit in one segment.
const LONGEST_MESSAGE: usize = 512;
/// Some drivers and many retry loops look at the text, so it is the server's own.
#[rustfmt::skip]
const MESSAGES: [(&str, &str); 13] = [
    ("08006", "connection to client lost"),
    ("25006", "cannot execute UPDATE in a read-only transaction"),
    ("25P03", "terminating connection due to idle-in-transaction timeout"),
    ("25P04", "terminating connection due to transaction timeout"),
    ("40001", "could not serialize access due to concurrent update"),
    ("40P01", "deadlock detected"),
    ("53300", "sorry, too many clients already"),
    ("55P03", "canceling statement due to lock timeout"),
    ("57014", "canceling statement due to statement timeout"),
    ("57P01", "terminating connection due to administrator command"),
    ("57P02", "terminating connection because of crash of another server process"),
    ("57P03", "the database system is starting up"),
    ("57P05", "terminating connection due to idle-session timeout"),
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorCode {
    Sqlstate(String),
    /// HTTP's.
    Status(u16),
}

words! {
    #[derive(Default)]
    pub enum Severity { #[default] Fatal = "fatal", Error = "error" }
}

impl Severity {
    pub fn is_fatal(&self) -> bool {
        *self == Self::Fatal
    }
}

impl Keys for Error {
    #[rustfmt::skip]
    const KEYS: &[Key] = &[
        key("sqlstate", Shape::Json(r#"{"type": ["string", "integer"], "pattern": "^[0-9A-Za-z]{5}$", "minimum": 10000, "maximum": 99999}"#), "On the database: the code, of five digits or letters.")
            .otherwise("`57P01`, or `40001` if it is not fatal").flag(Group::Kind, "CODE", "error, on the database: the code [default: 57P01, or 40001 if it is not fatal]"),
        key("severity", Shape::Choice(Severity::names), "On the database: `fatal` ends the session. `error` [is raised by the server](failovers.md#errors-that-the-session-survives), and the session lives on.")
            .default("fatal").flag(Group::Kind, "SEVERITY", "error, on the database: fatal ends the session, and error does not [default: {default}]"),
        key("status", Shape::Between(400, 599), "On another service: an HTTP status from 400 to 599. It lands on each request.")
            .default("500").flag(Group::Kind, "CODE", "error, on an HTTP service: the status, from 400 to 599 [default: {default}]"),
        key("message", Shape::Json(r#"{"type": "string", "minLength": 1, "maxLength": 512}"#), "The text. Postgres's own is known for 08006, 25006, 25P03, 25P04, 40001, 40P01, 53300, 55P03, 57014, 57P01, 57P02, 57P03 and 57P05.")
            .otherwise("the code's own").flag(Group::Kind, "TEXT", "error: the text [default: Postgres's own for the code]"),
    ];

    fn read(section: &Section) -> Option<Self> {
        let is_database = |node| values::word(node).is_ok_and(|word| word == DATABASE);
        let help = "`sqlstate` is for the database and `status` for an HTTP service; keep one";
        let is_for_postgres = match section.only_one_of(&["sqlstate", "status"], help) {
            Some(key) => key == "sqlstate",
            None => section.node("service").is_none_or(is_database),
        };
        let severity: Severity = section.get_or_default("severity", variant("severity"));
        let code = if is_for_postgres {
            let usual = if severity.is_fatal() {
                "57P01"
            } else {
                "40001"
            };
            let code = section.get("sqlstate", sqlstate).unwrap_or(usual.into());
            if code == "00000" && !severity.is_fatal() {
                let cause = "00000 means success, so the server cannot raise it";
                section.refuse("sqlstate", cause, "use another, such as \"40001\"");
            }
            ErrorCode::Sqlstate(code)
        } else {
            ErrorCode::Status(section.get_or_default("status", |node| integer(node, 400..=599)))
        };
        let message = section.get("message", message).unwrap_or_else(|| {
            let is_its = |known: &str| code == ErrorCode::Sqlstate(known.into());
            let known = MESSAGES.iter().find(|(known, _)| is_its(known));
            String::from(known.map_or("error injected by pgchaos", |(_, message)| message))
        });
        Some(Self {
            code,
            message,
            severity,
        })
    }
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

impl Definition for Error {
    fn properties(self: Box<Self>) -> (Behaviour, Lifetime, Symptom) {
        let message = self.message;
        let behaviour = match (self.code, self.severity) {
            (ErrorCode::Status(status), _) => {
                Behaviour::End(Box::new(HttpError { status, message }))
            }
            (ErrorCode::Sqlstate(sqlstate), Severity::Fatal) => {
                Behaviour::End(Box::new(Fatal::new(&sqlstate, &message, false)))
            }
            (ErrorCode::Sqlstate(sqlstate), Severity::Error) => {
                Behaviour::OnServer(ServerAct::Raise { sqlstate, message })
            }
        };
        (behaviour, Instant, Failure)
    }

    fn details(&self) -> String {
        match (&self.code, self.severity) {
            (ErrorCode::Sqlstate(sqlstate), Severity::Fatal) => format!(" {sqlstate}"),
            (ErrorCode::Sqlstate(sqlstate), _) => format!(" {sqlstate} (not fatal)"),
            (ErrorCode::Status(status), _) => format!(" {status}"),
        }
    }

    /// Under TLS, an HTTP error is a reset.
    fn needs_plaintext(&self) -> bool {
        matches!(self.code, ErrorCode::Sqlstate(_)) && self.severity.is_fatal()
    }
}
