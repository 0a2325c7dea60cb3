//! `error`: the agent reads a FATAL and then end of file, as when its backend is terminated.

use super::close::close_with;
use super::*;
use crate::experiment::DATABASE;
use crate::experiment::input::quoted;
use crate::experiment::values::{integer, scalar, text};

/// The whole ErrorResponse has to fit in one segment.
const LONGEST_MESSAGE: usize = 512;
/// Some drivers and many retry loops look at the text, so it is the server's own.
#[rustfmt::skip]
const MESSAGES: [(&str, &str); 12] = [
    ("08006", "connection to client lost"),
    ("25006", "cannot execute UPDATE in a read-only transaction"),
    ("25P03", "terminating connection due to idle-in-transaction timeout"),
    ("25P04", "terminating connection due to transaction timeout"),
    ("40001", "could not serialize access due to concurrent update"),
    ("40P01", "deadlock detected"),
    ("53300", "sorry, too many clients already"),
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

impl Keys for Error {
    #[rustfmt::skip]
    const KEYS: &[Key] = &[
        key("sqlstate", Shape::Json(r#"{"type": ["string", "integer"], "pattern": "^[0-9A-Za-z]{5}$", "minimum": 10000, "maximum": 99999}"#), "On the database: the code, of five digits or letters.")
            .default("57P01").flag(Group::Kind, "CODE", "error, on the database: the code [default: {default}]"),
        key("status", Shape::Between(400, 599), "On another service: an HTTP status from 400 to 599. It lands on each request.")
            .default("500").flag(Group::Kind, "CODE", "error, on an HTTP service: the status, from 400 to 599 [default: {default}]"),
        key("message", Shape::Json(r#"{"type": "string", "minLength": 1, "maxLength": 512}"#), "The text. Postgres's own is known for 08006, 25006, 25P03, 25P04, 40001, 40P01, 53300, 57014, 57P01, 57P02, 57P03 and 57P05.")
            .otherwise("the code's own").flag(Group::Kind, "TEXT", "error: the text [default: Postgres's own for the code]"),
    ];

    fn read(section: &Section) -> Option<Self> {
        let is_database = |node| values::word(node).is_ok_and(|word| word == DATABASE);
        let help = "`sqlstate` is for the database and `status` for an HTTP service; keep one";
        let is_for_postgres = match section.only_one_of(&["sqlstate", "status"], help) {
            Some(key) => key == "sqlstate",
            None => section.node("service").is_none_or(is_database),
        };
        let code = if is_for_postgres {
            ErrorCode::Sqlstate(section.get_or_default("sqlstate", sqlstate))
        } else {
            ErrorCode::Status(section.get_or_default("status", |node| integer(node, 400..=599)))
        };
        let message = section.get("message", message).unwrap_or_else(|| {
            let is_its = |known: &str| code == ErrorCode::Sqlstate(known.into());
            let known = MESSAGES.iter().find(|(known, _)| is_its(known));
            String::from(known.map_or("error injected by pgchaos", |(_, message)| message))
        });
        Some(Self { code, message })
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
        (Behaviour::End(self), Instant, Failure)
    }

    fn details(&self) -> String {
        match &self.code {
            ErrorCode::Sqlstate(sqlstate) => format!(" {sqlstate}"),
            ErrorCode::Status(status) => format!(" {status}"),
        }
    }

    /// Under TLS, an HTTP error is a reset.
    fn needs_plaintext(&self) -> bool {
        matches!(self.code, ErrorCode::Sqlstate(_))
    }
}

impl Ending for Error {
    fn end(&self, cut: &Cut) -> Vec<ForgedSegment> {
        match &self.code {
            ErrorCode::Status(status) => http_error::end(cut, *status, &self.message),
            // In the middle of a row, the agent would read the error as that row's data.
            ErrorCode::Sqlstate(_) if cut.is_mid_message => close_with(cut, &[]),
            ErrorCode::Sqlstate(code) => close_with(cut, &fatal(code, &self.message)),
        }
    }

    fn sends_message(&self) -> bool {
        matches!(self.code, ErrorCode::Sqlstate(_))
    }

    /// Most HTTP clients read nothing until they have written the whole request.
    fn drains(&self, cut: &Cut) -> bool {
        matches!(self.code, ErrorCode::Status(_)) && !cut.is_encrypted
    }
}

/// An ErrorResponse.
fn fatal(sqlstate: &str, message: &str) -> Vec<u8> {
    // A zero would end the field, and let the user's text start another.
    let [sqlstate, message] = [sqlstate, message].map(|text| text.replace('\0', ""));
    let fields = format!("SFATAL\0VFATAL\0C{sqlstate}\0M{message}\0\0");
    let length = (fields.len() as u32 + 4).to_be_bytes();
    [b"E".as_slice(), &length, fields.as_bytes()].concat()
}

#[test]
fn the_message_stays_one_field() {
    let expected = b"E\0\0\0\x1fSFATAL\0VFATAL\0C57P01\0MaDb\0\0";
    assert_eq!(fatal("57P01", "a\0Db"), expected);
}
