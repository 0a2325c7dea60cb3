//! Writing for people, on standard error.

use std::io::Write;

/// Never fails: a closed terminal must not stop a rollback.
pub fn say(text: impl AsRef<str>) {
    let _ = writeln!(std::io::stderr(), "{}", text.as_ref());
}

/// `None` in a log or a pipe, where a line is better left whole for grep.
pub fn width() -> Option<usize> {
    let asked = std::env::var("COLUMNS").ok();
    let measured = console::Term::stderr().size_checked();
    (asked.and_then(|columns| columns.parse().ok()))
        .or(measured.map(|(_, columns)| columns.into()))
        .or(console::Term::stderr().is_term().then_some(80))
}
