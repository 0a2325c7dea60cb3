//! What a failed run's page opens with: its most harmful finding, and what it takes to fix that.

use serde::Serialize;

use super::findings::listed;
use crate::checks::some_of;
use crate::history::Verdict;
use crate::report::clues::{differing_rows, test_failed_at};
use crate::report::{Report, harm_rank};

const MOST_ROWS: usize = 2;

#[derive(Serialize)]
pub struct Lead<'a> {
    number: usize,
    kind: &'a str,
    summary: &'a str,
    /// What came to harm, each under its label.
    subjects: Vec<(&'static str, String)>,
    statement: Option<&'a str>,
    source: Option<String>,
    fault: Option<&'a str>,
    cure: &'a str,
}

impl<'a> Lead<'a> {
    pub fn of(report: &'a Report) -> Option<Self> {
        let findings = listed(report).filter(|_| report.verdict == Verdict::Failed);
        let (number, finding) = findings.min_by_key(|(_, it)| harm_rank(it.kind))?;
        let evidence = &finding.evidence;

        let mut subjects = Vec::new();
        match finding.tasks.len() {
            0 => {}
            1 => subjects.push(("task", some_of(&finding.tasks))),
            _ => subjects.push(("tasks", some_of(&finding.tasks))),
        }
        let rows = differing_rows(evidence, MOST_ROWS).into_iter();
        subjects.extend(rows.map(|row| ("row", row)));
        subjects.extend(evidence["call"].as_str().map(|it| ("call", it.into())));
        let test = report.test.as_deref().or(evidence["test"].as_str());
        subjects.extend(test.map(|it| ("test", it.into())));
        subjects.extend(test_failed_at(evidence).map(|it| ("failed at", it.to_string())));

        // A finding that names no hit can still have only the one fault to blame.
        let only_fault = (report.faults.len() == 1).then_some(0);
        let fault = finding.fault.or(only_fault);
        let fault = fault.and_then(|index| report.faults.get(index));
        Some(Self {
            number,
            kind: finding.kind,
            summary: &finding.summary,
            subjects,
            statement: finding.statement.as_deref(),
            source: finding.source.as_ref().map(ToString::to_string),
            fault: fault.map(|it| it.description.as_str()),
            cure: finding.cure,
        })
    }
}
