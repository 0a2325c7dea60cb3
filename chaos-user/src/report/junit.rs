//! `junit.xml`: a test case for the run itself, and one for each check.

use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use itertools::chain;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::clues::line_to_mark;
use super::evidence::Evidence;
use super::json::cures;
use super::text::{legible, printable, shortened};
use super::{Report, Workspace};
use crate::checks::{CheckResult, Finding, Status};
use crate::history::clock;

const MOST_FINDINGS_A_CHECK: usize = 50;
const MOST_ROWS: usize = 20;
const LONGEST_MESSAGE: usize = 500;

pub fn render(report: &Report) -> Result<String> {
    let name = printable(&report.name);
    let case = |case, status| {
        let mut case = TestCase::new(case, status);
        case.set_classname(format!("pgchaos.{name}"));
        case
    };
    let mut suite = TestSuite::new(&name);
    suite.add_test_case(case("run", run_status(report)));
    let workspace = Workspace::around(&report.folder);
    for check in &report.checks {
        let mut case = case(check.kind, check_status(report, check));
        if let Status::Passed { saw } = &check.status {
            case.set_system_out(format!("passed: {}", saw.as_str()));
        }
        let mut findings = report.findings.iter().filter(|it| it.kind == check.kind);
        let marked = findings.find_map(|it| line_to_mark(it.source.as_ref(), &it.evidence));
        if let Some(source) = marked {
            workspace.locate(&mut case, &source);
        }
        suite.add_test_case(case);
    }
    let properties = [
        ("verdict", report.verdict.name()),
        ("seed", &report.seed.to_string()),
        ("run", &report.run),
        ("kernel", &report.kernel),
    ];
    suite.add_properties(
        properties.map(|(key, value)| quick_junit::Property::new(key, printable(value))),
    );
    let faults = report.faults.iter().map(|fault| fault.firings());
    let mut output = chain!(report.hypothesis.clone(), faults, report.notes.clone());
    suite.set_system_out(legible(&output.join("\n")));

    let took = Duration::try_from_secs_f64(report.seconds).unwrap_or_default();
    suite.set_time(took);
    let mut junit = quick_junit::Report::new("pgchaos");
    junit.set_time(took).add_test_suite(suite);
    Ok(junit.to_string()?)
}

/// Keeps a run that proved nothing from showing green.
fn run_status(report: &Report) -> TestCaseStatus {
    let reasons = chain!(&report.errors, &report.aborted, &report.doubts).collect_vec();
    let Some(first) = reasons.first() else {
        return TestCaseStatus::success();
    };
    let (kind, name) = match (report.errors.is_empty(), &report.aborted) {
        (false, _) => (NonSuccessKind::Error, "error"),
        (true, Some(_)) => (NonSuccessKind::Failure, "aborted"),
        (true, None) => (NonSuccessKind::Error, "inconclusive"),
    };
    non_success(kind, name, first, &reasons.iter().join("\n"))
}

fn check_status(report: &Report, check: &CheckResult) -> TestCaseStatus {
    let mut kinds = report.findings_by_kind();
    if let Some(findings) = kinds.find(|alike| alike[0].kind == check.kind) {
        let (message, details) = (&findings[0].summary, details(report, findings));
        return non_success(NonSuccessKind::Failure, check.kind, message, &details);
    }
    let Status::Skipped { needs } = &check.status else {
        return TestCaseStatus::success();
    };
    let mut status = TestCaseStatus::skipped();
    status.set_message(printable(&format!("needs {needs}")));
    status
}

fn details(report: &Report, findings: &[Finding]) -> String {
    let mut lines = Vec::from_iter(report.test.iter().map(|test| format!("Test: {test}")));
    for finding in findings.iter().take(MOST_FINDINGS_A_CHECK) {
        lines.push(finding.summary.clone());
        let named = [("agents", &finding.agents), ("tasks", &finding.tasks)];
        let named = named.into_iter().filter(|(_, names)| !names.is_empty());
        let named = named.map(|(label, names)| {
            format!("{label}: {}", shortened(&names.join(", "), LONGEST_MESSAGE))
        });
        let hit = finding.hit_at.map(|at| format!("hit at: {}", clock(at)));
        let statement = (finding.statement.iter()).map(|sql| format!("statement: {sql}"));
        let source = finding.source.iter().map(|it| format!("sent from: {it}"));
        let evidence = Evidence::of(finding, MOST_ROWS).lines();
        lines.extend(
            chain!(named, hit, statement, source, evidence).map(|line| format!("  {line}")),
        );
    }
    if findings.len() > MOST_FINDINGS_A_CHECK {
        let more = findings.len() - MOST_FINDINGS_A_CHECK;
        lines.push(format!("and {more} more, in report.json"));
    }
    lines.extend(cures(findings).iter().map(|cure| format!("Cure: {cure}")));
    lines.join("\n")
}

fn non_success(kind: NonSuccessKind, name: &str, message: &str, details: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    status
        .set_type(name)
        .set_message(printable(&shortened(message, LONGEST_MESSAGE)))
        .set_description(legible(details));
    status
}
