//! Text from agents and the database, made fit to show.

pub use crate::history::shortened;

/// Keeps names, SQL and rows from moving the cursor or starting a line of their own.
pub fn printable(text: &str) -> String {
    legible(text).replace(['\n', '\t'], " ")
}

/// Keeps lines, and marks what XML forbids or what would reorder the text around it.
pub fn legible(text: &str) -> String {
    let plain = |c: char| match c {
        '\n' | '\t' => c,
        '\r' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => {
            char::REPLACEMENT_CHARACTER
        }
        c if c.is_control() => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    text.chars().map(plain).collect()
}

/// Breaks at spaces, and within a word that is too long unless it may be a path. With no width, it
/// does not break at all.
pub fn wrapped(text: &str, width: Option<usize>) -> Vec<String> {
    let Some(width) = width else {
        return vec![text.into()];
    };
    let options = textwrap::Options::new(width)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    let lines = textwrap::wrap(text, &options);
    let lines = lines
        .iter()
        .flat_map(|line| textwrap::wrap(line, options.clone().break_words(!line.contains('/'))));
    lines.map(Into::into).collect()
}

/// Such as `4.2 ms`, `310 ms` or `12.4 s`.
pub fn span(seconds: f64) -> String {
    match seconds {
        ..0.00995 => format!("{:.1} ms", seconds * 1e3),
        ..0.9995 => format!("{:.0} ms", seconds * 1e3),
        _ => format!("{seconds:.1} s"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_escape_sequence_stays_text() {
        assert_eq!(super::printable("a\x1b[2J\nb"), "a\u{fffd}[2J b");
    }

    #[test]
    fn a_long_value_is_broken_and_a_path_is_not() {
        let lines = super::wrapped("see a/long-path or 12345678", Some(6));
        assert_eq!(lines, ["see", "a/long-path", "or", "123456", "78"]);
    }

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!([2, 3].map(|n| super::shortened("äöü", n)), ["äö…", "äöü"]);
    }
}
