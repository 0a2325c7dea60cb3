//! A history's times, counts and texts, as people read them.

use std::time::SystemTime;

/// In RFC 3339, and of one length, so that it sorts as text.
pub fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_micros(time).to_string()
}

/// Such as `01:04.211`.
pub fn clock(seconds: f64) -> String {
    let milliseconds = (seconds * 1000.0).round() as u64;
    let (minutes, seconds) = (milliseconds / 60_000, milliseconds / 1000 % 60);
    format!("{minutes:02}:{seconds:02}.{:03}", milliseconds % 1000)
}

/// Such as `1 row` or `2 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn shortened(text: &str, most_characters: usize) -> String {
    match text.char_indices().nth(most_characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn rounding_carries_into_the_minutes() {
        assert_eq!(super::clock(4.211), "00:04.211");
        assert_eq!(super::clock(59.9996), "01:00.000");
    }
}
