//! What is kept of the SQL in a request.

use std::time::Duration;

use chaos_ebpf::wire::{Verb, collapsed_forms, normal_forms};

use super::recorder::Recorder;
use super::tags;
use crate::history::Source;

/// They shape a transaction, and do no work of their own.
const PUNCTUATION: [&str; 10] = [
    "begin",
    "start",
    "commit",
    "end",
    "rollback",
    "abort",
    "savepoint",
    "release",
    "prepare",
    "deallocate",
];

const DDL: [&str; 3] = ["create", "alter", "drop"];
const OBJECTS_OF_THE_SERVER: [&str; 3] = ["database", "role", "user"];

#[derive(Clone)]
pub struct Statement {
    /// `None` if it is punctuation, or was prepared unseen.
    pub text: Option<String>,
    pub verb: Verb,
    /// It writes rows or changes the schema.
    pub changes_the_database: bool,
    pub is_savepoint: bool,
    pub tag: Option<Box<Source>>,
    pub sent: Duration,
}

pub const UNSEEN: Statement = Statement {
    text: None,
    verb: Verb::UNKNOWN,
    changes_the_database: false,
    is_savepoint: false,
    tag: None,
    sent: Duration::ZERO,
};

pub fn statements(sql: &[u8], recorder: &Recorder) -> impl Iterator<Item = Statement> + use<> {
    let sql = String::from_utf8_lossy(sql);
    let forms = match recorder.collapses_lists {
        true => collapsed_forms(&sql),
        false => normal_forms(&sql),
    };
    let tag = tags::source_in(&sql).map(Box::new);
    forms.into_iter().map(move |form| {
        let first_word = form.text.split(' ').next().unwrap_or_default();
        let object = form.text.split(' ').nth(1).unwrap_or_default();
        let is_ddl = DDL.contains(&first_word) && !OBJECTS_OF_THE_SERVER.contains(&object);
        Statement {
            changes_the_database: form.writes || is_ddl,
            is_savepoint: first_word == "savepoint",
            tag: tag.clone(),
            sent: Duration::ZERO,
            text: (!PUNCTUATION.contains(&first_word)).then_some(form.text),
            verb: form.verb,
        }
    })
}
