//! Keeps passwords out of messages, logs and the history.

mod plan;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;

const MASK: &str = "***";
/// A shorter secret is masked only as a whole word, or it would riddle the text.
const SHORTEST_MASKED_ANYWHERE: usize = 5;
/// Matches overlap by up to this much: in `--password --password x`, what is taken for the first
/// password leads in the second.
const LONGEST_LEAD_IN: usize = 64;

/// In each pattern, whichever group takes part in the match is the password.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let value = r#"(?:'((?:[^'\\\n]|\\.|'')*)|\\"([^"\n]*)\\"|"((?:[^"\\\n]|\\.)*)|([^\s"]+))"#;
    let patterns = [
        // People leave `/` and `@` unescaped in a database's URL, and in quotes even spaces.
        r#""postgres[\w+]*://[^\s:/\["]*:([^"\n]+)@"#.to_owned(),
        r#"postgres[\w+]*://[^\s:/\["]*:([^\s"]+)@"#.to_owned(),
        r#"://[^\s:/\["]*:([^\s/"]+)@"#.to_owned(),
        r#"[?&]\w*password=([^\s&"]+)"#.to_owned(),
        format!(r#"(?:^|[^?&\w])\w*passw(?:or)?d["']?[ \t]*[=:][ \t]*{value}"#),
        format!(r#"--[\w-]*password(?:[ \t]+|["'],\s*){value}"#),
        r"\bpassword\s+e?'((?:[^']|'')*)'".to_owned(),
    ];
    let compile = |pattern| Regex::new(&format!("(?i){pattern}")).expect("the patterns are fixed");
    patterns.into_iter().map(compile).collect()
});

/// Masks `secrets`, and whatever is written where passwords go: in a URL, after `password=`,
/// `PGPASSWORD=` or `--password`, and in SQL's `PASSWORD '…'`.
pub fn scrub<'a>(text: &'a str, secrets: &[String]) -> Cow<'a, str> {
    match &find(text, secrets)[..] {
        [] => Cow::Borrowed(text),
        hidden => Cow::Owned(mask(text, 0..text.len(), hidden)),
    }
}

/// Where the passwords are, in order and without overlaps.
pub(super) fn find(text: &str, secrets: &[String]) -> Vec<Range<usize>> {
    let mut found = by_pattern(text);
    for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
        let matches = text.match_indices(secret.as_str());
        let ranges = matches.map(|(start, _)| start..start + secret.len());
        found.extend(ranges.filter(|range| {
            secret.len() >= SHORTEST_MASKED_ANYWHERE
                || !(text[..range.start].ends_with(char::is_alphanumeric)
                    || text[range.end..].starts_with(char::is_alphanumeric))
        }));
    }
    found.sort_by_key(|range| range.start);
    found.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    found
}

fn by_pattern(text: &str) -> Vec<Range<usize>> {
    // Most lines of an agent's output end here, and the patterns are slow beside this test.
    let mut windows = text.as_bytes().windows(5);
    if !text.contains("://") && !windows.any(|window| window.eq_ignore_ascii_case(b"passw")) {
        return Vec::new();
    }
    let matches = PATTERNS.iter().flat_map(|pattern| {
        std::iter::successors(pattern.captures(text), |last| {
            let last = last.get(0)?.range();
            let from = (last.start + 1).max(last.end.saturating_sub(LONGEST_LEAD_IN));
            pattern.captures_at(text, text.ceil_char_boundary(from))
        })
    });
    matches
        .filter_map(|groups| groups.iter().skip(1).flatten().next())
        .filter(|password| !password.is_empty())
        .map(|password| password.range())
        .collect()
}

/// The `part` of `text`, with a mask for each range of [`find`] that reaches into it.
pub(super) fn mask(text: &str, part: Range<usize>, hidden: &[Range<usize>]) -> String {
    let mut masked = String::new();
    let mut done = part.start;
    let reaches_in = |range: &&Range<usize>| range.start < part.end && range.end > part.start;
    for range in hidden.iter().filter(reaches_in) {
        masked += &text[done..range.start.max(done)];
        masked += MASK;
        done = range.end.min(part.end);
    }
    masked + &text[done..part.end]
}
