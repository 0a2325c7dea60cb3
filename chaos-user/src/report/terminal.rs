//! Writing for people, on standard error.

use std::io::Write;

/// Never fails: a closed terminal must not stop a rollback.
pub fn say(text: impl AsRef<str>) {
    let _ = writeln!(std::io::stderr(), "{}", text.as_ref());
}

/// Keeps names, SQL and rows from moving the cursor or starting a line of their own.
pub fn printable(text: &str) -> String {
    let plain = |c: char| match c {
        '\n' | '\t' | '\r' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        c if c.is_control() => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    text.chars().map(plain).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_escape_sequence_stays_text() {
        assert_eq!(super::printable("a\x1b[2J\nb"), "a\u{fffd}[2J b");
    }
}
