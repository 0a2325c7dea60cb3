//! Phrases that several checks share.

use std::fmt::Display;

use itertools::Itertools;
use serde_json::Value;

/// A finding's evidence lists this many cases; its `tasks` and `agents` name them all.
pub const MOST_CASES: usize = 100;
const MOST_NAMED: usize = 5;

/// Such as `1, 2, 3, 4, 5, …`.
pub fn some_of(names: impl IntoIterator<Item: Display>) -> String {
    let mut names = names.into_iter();
    let named = names.by_ref().take(MOST_NAMED).join(", ");
    named + names.next().map_or("", |_| ", …")
}

/// Each once, and `agent-9` before `agent-10`.
pub fn distinct<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let names = names.into_iter().sorted_by_key(|name| (name.len(), *name));
    names.dedup().map_into().collect()
}

/// The sentence on one case, or on the first of several.
pub fn one_or_many(names: &[impl Display], many: &str, first: String) -> String {
    match names.len() {
        1 => first,
        count => format!("{count} {many}: {}; {first}", some_of(names)),
    }
}

/// The first of a finding's cases, for its evidence.
pub fn cases<T>(all: impl IntoIterator<Item = T>, show: impl Fn(T) -> Value) -> Value {
    all.into_iter().take(MOST_CASES).map(show).collect()
}
