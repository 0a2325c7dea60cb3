//! Phrases that several checks share.

use std::time::Duration;

/// A finding's evidence lists this many cases; its `tasks` and `agents` name them all.
pub const MOST_CASES: usize = 100;
const MOST_NAMED: usize = 5;

/// Such as `1, 2, 3, 4, 5, …`.
pub fn some_of(names: &[String]) -> String {
    let more = if names.len() > MOST_NAMED {
        ", …"
    } else {
        ""
    };
    names[..names.len().min(MOST_NAMED)].join(", ") + more
}

/// Each once, and `agent-9` before `agent-10`.
pub fn distinct<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut names: Vec<&str> = names.into_iter().collect();
    names.sort_unstable_by_key(|name| (name.len(), *name));
    names.dedup();
    names.into_iter().map(Into::into).collect()
}

/// The sentence on one case, or on the first of several.
pub fn one_or_many(names: &[String], many: &str, first: String) -> String {
    match names.len() {
        1 => first,
        count => format!("{count} {many}: {}; {first}", some_of(names)),
    }
}

pub fn span(duration: Duration) -> String {
    humantime::format_duration(duration).to_string()
}
