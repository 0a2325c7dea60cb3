//! The lines that end a run on the terminal. They fit one screen, however much there is to say.

use std::path::Path;

use console::{Style, measure_text_width, truncate_str};
use itertools::Itertools;

use super::json::FaultReport;
use super::text::shortened;
use super::{Report, printable, screen_width};
use crate::checks::Status;
use crate::history::Verdict;

/// Of a terminal's 24 rows, leaving one for the blank line above and one for the prompt.
const MOST_ROWS: usize = 22;
const MARGIN: usize = 12;
const LONGEST_TEXT: usize = 600;

/// How much to say: the first of these that fits is used.
const DETAILS: [Detail; 8] = [
    Detail {
        shows_evidence: true,
        ..Detail::new(6, 6, 6)
    },
    Detail::new(6, 6, 6),
    Detail::new(6, 3, 4),
    Detail::new(6, 2, 3),
    Detail::new(6, 2, 2),
    Detail::new(6, 1, 2),
    Detail::new(8, 1, 1),
    Detail::new(5, 1, 1),
];

#[derive(Clone, Copy)]
struct Detail {
    findings: usize,
    /// How many entries each other label gets.
    entries: usize,
    rows_an_entry: usize,
    /// Each check that passed gets a row, with what it saw.
    shows_evidence: bool,
}

impl Detail {
    const fn new(findings: usize, entries: usize, rows_an_entry: usize) -> Self {
        Self {
            findings,
            entries,
            rows_an_entry,
            shows_evidence: false,
        }
    }
}

pub fn summary(report: &Report, out: &Path) -> String {
    let width = screen_width();
    // A path is never cut, so that it can be clicked or copied.
    let path = printable(&out.join("report.html").display().to_string());
    let path_rows = width.map_or(1, |width| {
        (MARGIN + measure_text_width(&path)).div_ceil(width)
    });
    let mut rows = Vec::new();
    for detail in DETAILS {
        rows = Screen::of(report, detail, width).rows;
        if rows.len() + path_rows <= MOST_ROWS {
            break;
        }
    }
    rows.push(labelled("report", &path));
    rows.join("\n")
}

/// `inject` judges nothing: it says only whether the fault fired.
pub fn injection_summary(report: &Report) -> String {
    let fired = report.faults.iter().filter(|fault| fault.fired > 0);
    let said = fired.map(FaultReport::firings).chain(report.doubts.clone());
    let mut lines = said.map(|line| format!("pgchaos: {}", printable(&line)));
    lines.join("\n")
}

struct Screen {
    detail: Detail,
    width: Option<usize>,
    rows: Vec<String>,
}

impl Screen {
    fn of(report: &Report, detail: Detail, width: Option<usize>) -> Self {
        let colour = match report.verdict {
            Verdict::Held => Style::new().green(),
            Verdict::Failed | Verdict::Aborted => Style::new().red(),
            Verdict::Inconclusive => Style::new().yellow(),
        };
        let word = report.verdict.name().to_uppercase();
        let name = printable(&report.name);
        let room = width.unwrap_or(LONGEST_TEXT) - word.len() - 2;
        let word = colour.bold().for_stderr().apply_to(word);
        let mut screen = Self {
            detail,
            width,
            rows: vec![format!("{word}  {}", truncate_str(&name, room, "…"))],
        };
        screen.list("hypothesis", report.hypothesis.clone());
        screen.list("aborted", report.aborted.clone());
        screen.list("fault", report.faults.iter().map(FaultReport::firings));
        screen.whole("test", report.test.as_ref());
        screen.findings(report);
        screen.list("error", report.errors.clone());
        screen.list("doubt", report.doubts.clone());
        screen.list("note", report.notes.clone());
        screen.checks(report);
        screen.list("seed", [report.seed.to_string()]);
        screen
    }

    fn checks(&mut self, report: &Report) {
        let (mut allowed, mut skipped) = (Vec::new(), Vec::new());
        // Checks that saw the same share a row.
        let mut passed: Vec<(Option<&str>, Vec<&str>)> = Vec::new();
        for check in &report.checks {
            match &check.status {
                Status::Passed { saw } => {
                    let saw = self.detail.shows_evidence.then_some(saw.as_str());
                    match passed.iter_mut().find(|(other, _)| *other == saw) {
                        Some((_, kinds)) => kinds.push(check.kind),
                        None => passed.push((saw, vec![check.kind])),
                    }
                }
                Status::Allowed => allowed.push(check.kind),
                Status::Skipped { .. } => skipped.push(check.kind),
                Status::Failed => {}
            }
        }
        self.list("allowed", (!allowed.is_empty()).then(|| allowed.join(", ")));
        for (saw, kinds) in passed {
            let saw = saw.map_or(String::new(), |saw| format!(": {saw}"));
            self.list("passed", [kinds.join(", ") + &saw]);
        }
        self.list("skipped", (!skipped.is_empty()).then(|| skipped.join(", ")));
    }

    /// One of each kind, since twenty agents with one bug would crowd out the next bug.
    fn findings(&mut self, report: &Report) {
        let kinds = report.findings_by_harm();
        let (shown, others) = kinds.split_at(kinds.len().min(self.detail.findings));
        for (index, alike) in shown.iter().enumerate() {
            let text = format!("{}: {}", alike[0].kind, alike[0].summary);
            self.entry("finding", &text, alike.len() - 1, self.detail.rows_an_entry);
            if index < self.detail.entries {
                self.whole("sent from", alike[0].source.as_ref());
                self.differing_rows(&alike[0].evidence);
                self.entry("cure", alike[0].cure, 0, self.detail.rows_an_entry.max(2));
            }
        }
        if !others.is_empty() {
            let kinds = others.iter().map(|alike| alike[0].kind).join(", ");
            self.entry("also", &kinds, 0, 3);
        }
    }

    /// Of a finding of `[compare]`: the first row that differs, and the line that would accept it.
    fn differing_rows(&mut self, evidence: &serde_json::Value) {
        let Some(ignore) = evidence["ignore"].as_str() else {
            return;
        };
        let first = |key| evidence["rows"][0][key].as_str();
        if let [Some(row), Some(found), Some(expected)] = ["row", "found", "expected"].map(first) {
            let more = evidence["rows"].as_array().map_or(0, |it| it.len() - 1);
            let text = format!("{row}: {found}; without faults {expected}");
            self.entry("differs", &text, more, self.detail.rows_an_entry);
        }
        self.entry("to accept", ignore, 0, self.detail.rows_an_entry);
    }

    /// For a place in the code, which is never cut, so that it can be clicked or copied.
    fn whole(&mut self, label: &str, place: Option<&impl ToString>) {
        let place = place.map(|it| printable(&shortened(&it.to_string(), LONGEST_TEXT)));
        self.rows.extend(place.map(|it| labelled(label, &it)));
    }

    fn list(&mut self, label: &str, texts: impl IntoIterator<Item = String>) {
        let texts: Vec<String> = texts.into_iter().collect();
        let shown = texts.len().min(self.detail.entries);
        let left_out = texts.len() - shown;
        for (number, text) in (1..=shown).zip(&texts) {
            let more = if number == shown { left_out } else { 0 };
            self.entry(label, text, more, self.detail.rows_an_entry);
        }
    }

    fn entry(&mut self, label: &str, text: &str, more: usize, most_rows: usize) {
        let text = printable(&shortened(text, LONGEST_TEXT));
        let tail = match more {
            0 => String::new(),
            _ => format!(" (and {more} more)"),
        };
        let Some(room) = self.width.map(|width| width - MARGIN) else {
            return self.rows.push(labelled(label, &(text + &tail)));
        };
        let whole = text + &tail;
        let options =
            textwrap::Options::new(room).word_splitter(textwrap::WordSplitter::NoHyphenation);
        let mut rows = textwrap::wrap(&whole, options);
        if rows.len() > most_rows {
            let rest = rows.split_off(most_rows - 1).join(" ");
            let kept = truncate_str(&rest, room.saturating_sub(tail.len() + 1), "");
            rows.push(format!("{kept}…{tail}").into());
        }
        let labels = std::iter::once(label).chain(std::iter::repeat(""));
        self.rows
            .extend(labels.zip(&rows).map(|(label, row)| labelled(label, row)));
    }
}

fn labelled(label: &str, text: &str) -> String {
    let label = format!("{label:>width$}", width = MARGIN - 2);
    format!("{}  {text}", console::style(label).dim().for_stderr())
}
