//! The end of a failed program's output.

use serde::{Deserialize, Serialize};

const MOST_LINES: usize = 30;
const LONGEST_LINE: usize = 300;
const WORDS_OF_FAILURE: [&str; 5] = ["error", "exception", "fatal", "fail", "panic"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LastLines(pub Vec<String>);

impl LastLines {
    pub fn of(output: &str) -> Self {
        let lines = output.lines().map(str::trim_end).rev();
        let lines = lines.filter(|line| !line.is_empty()).take(MOST_LINES);
        let mut lines: Vec<String> = lines
            .map(|line| line.chars().take(LONGEST_LINE).collect())
            .collect();
        lines.reverse();
        Self(lines)
    }

    /// The line that most likely says why: the last that names a failure outside a stack trace.
    pub fn cause(&self) -> Option<&str> {
        let names_a_failure = |line: &&String| {
            let lower = line.to_lowercase();
            !line.starts_with(char::is_whitespace)
                && !line.starts_with('(')
                && WORDS_OF_FAILURE.iter().any(|word| lower.contains(word))
        };
        let line = self.0.iter().rfind(names_a_failure).or(self.0.last());
        line.map(|line| line.trim())
    }
}

#[cfg(test)]
mod tests {
    use super::LastLines;

    #[test]
    fn the_cause_is_found_above_a_trace_and_a_pointer_to_the_manual() {
        for (output, cause) in [
            (
                "Traceback:\n  File \"a\"\nKeyError: 1\n\n",
                Some("KeyError: 1"),
            ),
            (
                "error: locked\n    at parseErrorMessage (a.js)\nNode.js v20",
                Some("error: locked"),
            ),
            (
                "DbError: gone\n(Background on this error at: …)",
                Some("DbError: gone"),
            ),
            ("one\ntwo", Some("two")),
            ("", None),
        ] {
            assert_eq!(LastLines::of(output).cause(), cause);
        }
    }
}
