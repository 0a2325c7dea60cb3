//! Sentences mark code with backticks, which a page does not show.

use minijinja::{HtmlEscape, Value};

use crate::report::text::shortened;

const LONGEST_TEXT: usize = 1000;

/// As HTML. Code whose closing backtick is missing, as after a cut, runs to the end.
pub fn prose(text: &str, most_characters: Option<usize>) -> Value {
    let escaped = HtmlEscape(&cut(text, most_characters)).to_string();
    Value::from_safe_string(enclose(&escaped, "<code>", "</code>"))
}

/// For an attribute, which can hold no element.
pub fn tooltip(text: &str, most_characters: Option<usize>) -> String {
    enclose(&cut(text, most_characters), "“", "”")
}

fn cut(text: &str, most_characters: Option<usize>) -> String {
    shortened(text, most_characters.unwrap_or(LONGEST_TEXT))
}

fn enclose(text: &str, open: &str, close: &str) -> String {
    let parts = text.split('`').enumerate();
    let parts = parts.map(|(index, part)| match index % 2 == 1 && !part.is_empty() {
        true => [open, part, close],
        false => ["", part, ""],
    });
    parts.flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_backtick_is_left_and_markup_stays_text() {
        for (text, most, html) in [
            (
                "`<b>` & `c`",
                99,
                "<code>&lt;b&gt;</code> &amp; <code>c</code>",
            ),
            ("at `select 1`", 7, "at <code>sel…</code>"),
            ("odd `", 99, "odd "),
        ] {
            assert_eq!(prose(text, Some(most)).to_string(), html);
        }
        assert_eq!(tooltip("`a` or `b", None), "“a” or “b”");
    }
}
