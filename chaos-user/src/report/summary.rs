//! The lines that end a run on the terminal.

use console::Style;

use super::json::FaultReport;
use super::{Report, printable};
use crate::history::{Verdict, counted};

/// For each kind of line; report.json has them all.
const MOST_LINES: usize = 6;

pub fn summary(report: &Report, out: &std::path::Path) -> String {
    let (word, colour) = match report.verdict {
        Verdict::Held => ("HELD", Style::new().green()),
        Verdict::Failed => ("FAILED", Style::new().red()),
        Verdict::Aborted => ("ABORTED", Style::new().red()),
        Verdict::Inconclusive => ("INCONCLUSIVE", Style::new().yellow()),
    };
    let mut lines = vec![format!(
        "{}  {}",
        colour.bold().for_stderr().apply_to(word),
        printable(&report.name)
    )];
    add(&mut lines, "hypothesis", report.hypothesis.clone());
    add(&mut lines, "aborted", report.aborted.clone());
    add(&mut lines, "fault", report.faults.iter().map(firings));
    add(
        &mut lines,
        "finding",
        report
            .findings
            .iter()
            .map(|finding| format!("{}: {}", finding.kind, finding.summary)),
    );
    let mut cures: Vec<String> = report
        .findings
        .iter()
        .map(|finding| finding.cure.into())
        .collect();
    cures.dedup();
    add(&mut lines, "cure", cures);
    add(&mut lines, "error", report.errors.clone());
    add(&mut lines, "doubt", report.doubts.clone());
    add(&mut lines, "note", report.notes.clone());
    for status in ["passed", "skipped"] {
        let kinds: Vec<_> = report
            .checks
            .iter()
            .filter(|check| check.status == status)
            .map(|check| check.kind)
            .collect();
        add(
            &mut lines,
            status,
            (!kinds.is_empty()).then(|| kinds.join(", ")),
        );
    }
    add(&mut lines, "seed", [report.seed.to_string()]);
    add(
        &mut lines,
        "report",
        [out.join("report.json").display().to_string()],
    );
    lines.join("\n")
}

/// `inject` judges nothing: it says only whether the fault fired.
pub fn injection_summary(report: &Report) -> String {
    let said = report
        .faults
        .iter()
        .filter(|fault| fault.fired > 0)
        .map(firings)
        .chain(report.doubts.clone());
    let lines: Vec<_> = said
        .map(|line| format!("pgchaos: {}", printable(&line)))
        .collect();
    lines.join("\n")
}

fn firings(fault: &FaultReport) -> String {
    format!(
        "{}: fired {}, on {}",
        fault.description,
        counted(fault.fired, "time"),
        counted(fault.connections, "connection")
    )
}

fn add(lines: &mut Vec<String>, label: &str, texts: impl IntoIterator<Item = String>) {
    let mut texts: Vec<String> = texts.into_iter().collect();
    if texts.len() > MOST_LINES {
        let rest = texts.split_off(MOST_LINES - 1);
        texts.push(format!("and {} more", rest.len()));
    }
    let label = Style::new()
        .dim()
        .for_stderr()
        .apply_to(format!("{label:>10}"));
    lines.extend(
        texts
            .iter()
            .map(|text| format!("{label}  {}", printable(text))),
    );
}
