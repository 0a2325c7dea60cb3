//! Writing for people, on standard error.

use std::io;
use std::time::Duration;

use console::Term;
use indicatif::{ProgressDrawTarget, TermLike};

use super::text::wrapped;
use crate::history::spool::STDERR;

/// A reader that keeps up sees each line in its place among those of other processes.
const PATIENCE: Duration = Duration::from_millis(20);

/// Never fails or blocks: a closed or paused terminal must not stop a rollback.
pub fn say(text: impl AsRef<str>) {
    Stderr::put(format!("{}\n", text.as_ref()).as_bytes());
}

/// For sentences, which a narrow terminal would break within a word.
pub fn say_wrapped(text: impl AsRef<str>) {
    say(wrapped(text.as_ref(), screen_width()).join("\n"));
}

/// Standard error, with the guarantees of [`say`].
#[derive(Debug)]
pub struct Stderr;

impl Stderr {
    /// For a live line, which only a terminal that can move its cursor gets.
    pub fn draw_target() -> ProgressDrawTarget {
        const DRAWS_A_SECOND: u8 = 20;
        match ProgressDrawTarget::stderr() {
            hidden if hidden.is_hidden() => hidden,
            _ => ProgressDrawTarget::term_like_with_hz(Box::new(Self), DRAWS_A_SECOND),
        }
    }

    fn put(bytes: &[u8]) {
        let has_kept_up = STDERR.stalled_for().is_none();
        let _nobody_to_tell = STDERR.push(bytes);
        if has_kept_up {
            STDERR.drain(PATIENCE);
        }
    }

    fn move_cursor(&self, steps: usize, direction: char) -> io::Result<()> {
        match steps {
            0 => Ok(()),
            _ => self.write_str(&format!("\x1b[{steps}{direction}")),
        }
    }
}

impl io::Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Self::put(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl TermLike for Stderr {
    fn width(&self) -> u16 {
        Term::stderr().size().1
    }

    fn height(&self) -> u16 {
        Term::stderr().size().0
    }

    fn move_cursor_up(&self, steps: usize) -> io::Result<()> {
        self.move_cursor(steps, 'A')
    }

    fn move_cursor_down(&self, steps: usize) -> io::Result<()> {
        self.move_cursor(steps, 'B')
    }

    fn move_cursor_right(&self, steps: usize) -> io::Result<()> {
        self.move_cursor(steps, 'C')
    }

    fn move_cursor_left(&self, steps: usize) -> io::Result<()> {
        self.move_cursor(steps, 'D')
    }

    fn write_line(&self, text: &str) -> io::Result<()> {
        self.write_str(&format!("{text}\n"))
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        STDERR.push(text.as_bytes())
    }

    fn clear_line(&self) -> io::Result<()> {
        self.write_str("\r\x1b[2K")
    }

    fn flush(&self) -> io::Result<()> {
        STDERR.drain(PATIENCE);
        Ok(())
    }
}

/// `None` in a log or a pipe, where a line is better left whole for grep.
pub fn screen_width() -> Option<usize> {
    const USABLE: (usize, usize) = (40, 120);
    let asked = std::env::var("COLUMNS").ok();
    let measured = console::Term::stderr().size_checked();
    (asked.and_then(|columns| columns.parse().ok()))
        .or(measured.map(|(_, columns)| columns.into()))
        .or(console::Term::stderr().is_term().then_some(80))
        .map(|columns: usize| columns.clamp(USABLE.0, USABLE.1))
}
