//! Mistakes and warnings: gathered while reading, then put into words with their places.

use std::cell::RefCell;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use itertools::Itertools;

use super::Place;
use crate::experiment::scrub::{self, scrub};
use crate::experiment::{Refusal, keys};

const MOST_ERRORS_SHOWN: usize = 20;
const LONGEST_QUOTATION: usize = 80;

/// A cause and its way out. Keys go in backticks, as the file spells them.
#[derive(Debug)]
pub struct Problem {
    pub cause: String,
    pub help: Option<String>,
    is_for_author: bool,
}

impl Problem {
    pub fn new(cause: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            help: None,
            is_for_author: false,
        }
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Marks a warning that asks for an edit of the file, which a built-in's user cannot make.
    pub fn for_author(mut self) -> Self {
        self.is_for_author = true;
        self
    }
}

/// The file that places point into. With flags alone, it has no label and no text.
#[derive(Clone, Default)]
pub struct Source {
    pub label: String,
    pub text: String,
    pub secrets: Vec<String>,
    pub is_built_in: bool,
}

#[derive(Default)]
pub struct Diagnostics {
    errors: RefCell<Vec<(Place, Problem)>>,
    warnings: RefCell<Vec<(Place, Problem)>>,
}

impl Diagnostics {
    pub fn error(&self, place: &Place, problem: Problem) {
        self.errors.borrow_mut().push((place.clone(), problem));
    }

    pub fn warn(&self, place: &Place, problem: Problem) {
        self.warnings.borrow_mut().push((place.clone(), problem));
    }

    /// The warnings, a line each, or all the errors as one refusal.
    pub fn finish(self, source: &Source) -> Result<Vec<String>, Refusal> {
        let mut errors = self.errors.into_inner();
        if errors.is_empty() {
            let mut warnings = self.warnings.into_inner();
            warnings.retain(|(_, problem)| !(source.is_built_in && problem.is_for_author));
            let line = |(place, problem): &(Place, Problem)| match source.word(place, problem) {
                (headline, Some(help)) => format!("{headline}; {help}"),
                (headline, None) => headline,
            };
            return Ok(warnings.iter().map(line).collect());
        }
        errors.sort_by_key(|(place, _)| match place {
            Place::File(span) => span.start,
            _ => usize::MAX,
        });
        let shown = errors.iter().take(MOST_ERRORS_SHOWN);
        let mut shown = shown.map(|(place, problem)| source.render(place, problem));
        let mut message = shown.join("\n\nerror: ");
        if let more @ 1.. = errors.len().saturating_sub(MOST_ERRORS_SHOWN) {
            message += &format!("\n\nand {more} more");
        }
        Err(Refusal(message))
    }
}

impl Source {
    /// The line around a byte, without its line feed.
    pub fn line_at(&self, offset: usize) -> Range<usize> {
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(offset));
        let start = before.rfind('\n').map_or(0, |feed| feed + 1);
        start..before.len() + after.find('\n').unwrap_or(after.len())
    }

    fn line_and_column(&self, offset: usize) -> (usize, usize) {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let column = before.chars().rev().take_while(|&c| c != '\n').count();
        (before.matches('\n').count() + 1, column + 1)
    }

    /// The place with the cause, and the help.
    fn word(&self, place: &Place, problem: &Problem) -> (String, Option<String>) {
        let prefix = match place {
            Place::File(span) => {
                let (line, column) = self.line_and_column(span.start);
                format!("{}:{line}:{column}: ", self.label)
            }
            Place::Flag(name) | Place::Field(name) => format!("{name}: "),
            Place::Whole if self.label.is_empty() => String::new(),
            Place::Whole => format!("{}: ", self.label),
        };
        let is_about_flags = matches!(place, Place::Flag(_)) || self.label.is_empty();
        let spell = |text: &str| match is_about_flags {
            true => printable(&scrub(&as_flags(text), &self.secrets)),
            false => printable(&scrub(text, &self.secrets)),
        };
        let headline = printable(&scrub(&prefix, &[])) + &spell(&problem.cause);
        (headline, problem.help.as_deref().map(spell))
    }

    fn render(&self, place: &Place, problem: &Problem) -> String {
        let (mut text, help) = self.word(place, problem);
        if let Place::File(span) = place {
            text += &format!("\n{}", self.snippet(span));
        }
        if let Some(help) = help {
            text += &format!("\n  help: {help}");
        }
        text
    }

    /// The span's first line, with passwords masked and the span underlined.
    fn snippet(&self, span: &Range<usize>) -> String {
        let line = self.line_at(span.start);
        let hidden = scrub::find(&self.text, &self.secrets);
        let shown_up_to = |end: usize| {
            let end = self.text.floor_char_boundary(end.min(line.end));
            printable(&scrub::mask(&self.text, line.start..end, &hidden))
        };
        let underlined = shown_up_to(span.start).len()..shown_up_to(span.end).len();
        let snippet = Snippet::source(shown_up_to(line.end))
            .line_start(self.line_and_column(span.start).0)
            .annotation(AnnotationKind::Primary.span(underlined));
        let report = [Group::with_level(Level::ERROR).element(snippet)];
        Renderer::plain().render(&report).trim_end().to_owned()
    }
}

/// Respells `` `min_rows = 1` `` as `` `--min-rows 1` ``, so that one message serves both inputs.
fn as_flags(text: &str) -> String {
    let mut parts = text.split('`').enumerate().map(|(index, part)| {
        let (key, value) = part.split_once(" = ").unwrap_or((part, ""));
        if index % 2 == 0 || !keys::has_flag(key) {
            return part.to_owned();
        }
        let value = match value.contains(' ') {
            true => value,
            false => value.trim_matches('"'),
        };
        let flag = format!("--{} {value}", key.replace('_', "-"));
        flag.trim_end().to_owned()
    });
    parts.join("`")
}

/// Keeps escape sequences and changes of writing direction off the terminal.
fn printable(text: &str) -> String {
    let replace = |character| match character {
        '\t' | '\n' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ if character.is_control() => char::REPLACEMENT_CHARACTER,
        _ => character,
    };
    text.chars().map(replace).collect()
}

/// The user's text, fit for a line of a message.
pub fn quoted(text: &str) -> String {
    // Scrubbed first: cut short, a URL might lose the `@` by which its password is known.
    let text = printable(&scrub(text, &[]));
    match text.char_indices().nth(LONGEST_QUOTATION) {
        Some((end, _)) => format!("\"{}…\"", &text[..end]),
        None => format!("\"{text}\""),
    }
}

/// The choice that `word` is a slip of the keyboard for.
pub fn nearest<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = String::from_iter(word.to_lowercase().chars().take(LONGEST_QUOTATION));
    let scored = (choices.into_iter()).map(|it| (strsim::osa_distance(&word, it), it));
    let near = scored.filter(|(distance, choice)| {
        *distance <= choice.len().div_ceil(4) || (word.len() > 3 && choice.starts_with(&word))
    });
    near.min_by_key(|(distance, _)| *distance)
        .map(|(_, choice)| choice)
}

/// `a, b or c`.
pub fn one_of<'a>(choices: impl IntoIterator<Item = &'a str>) -> String {
    match &choices.into_iter().collect::<Vec<_>>()[..] {
        [others @ .., last] if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        few => few.concat(),
    }
}
