//! `junit.xml`: a test case for the exploration itself, and one for each cell.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use itertools::{Itertools, chain};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use serde_json::Value;

use super::account::causes_of_cells;
use super::caveats::caveats;
use super::{brief, outcome, repro};
use crate::explore::map::{Cause, Cell, Map};
use crate::explore::point::InjectionPoint;
use crate::history::Verdict;
use crate::report::{Workspace, harm_rank, legible, line_to_mark, printable};

const LONGEST_STATEMENT: usize = 200;

pub fn render(map: &Map, out: &Path) -> Result<String> {
    let name = printable(&map.name);
    let points = chain!(map.cells.iter().map(|it| &it.point), &map.left).collect_vec();
    let mut cases = points.iter().zip(names(&points)).map(|(point, case)| {
        let statement = brief(&point.statement, LONGEST_STATEMENT);
        let mut case = TestCase::new(case, skipped("not run"));
        case.set_classname(format!("pgchaos.{name}"))
            .set_system_out(format!("{} at {statement}", point.fault()));
        case
    });
    let mut suite = TestSuite::new(&name);
    let mut whole = TestCase::new("exploration", whole_status(map));
    whole.set_classname(format!("pgchaos.{name}"));
    suite.add_test_case(whole);
    let workspace = Workspace::around(&map.folder);
    for ((cell, causes), mut case) in map.cells.iter().zip(causes_of_cells(map)).zip(&mut cases) {
        let causes = causes.iter().map(|&index| &map.causes[index]).collect_vec();
        case.status = status(map, cell, &causes, out);
        let mut findings = by_harm(cell).filter(|_| cell.verdict == Verdict::Failed);
        let marked = findings.find_map(|it| line_to_mark(cell.source.as_ref(), &it["evidence"]));
        if let Some(source) = marked {
            workspace.locate(&mut case, &source);
        }
        suite.add_test_case(case);
    }
    suite.add_test_cases(cases);
    let took = Duration::try_from_secs_f64(map.seconds).unwrap_or_default();
    suite.set_time(took);
    let mut report = Report::new("pgchaos");
    report.set_time(took).add_test_suite(suite);
    Ok(report.to_string()?)
}

/// A CI system follows a test by its name, so that depends on no line number and on no order of runs.
fn names(points: &[&InjectionPoint]) -> Vec<String> {
    let name = |point: &&InjectionPoint| match &point.test {
        Some(test) => format!("{} in {}", point.slug(), printable(test)),
        None => point.slug(),
    };
    let mut names = points.iter().map(name).collect_vec();
    let mut counts = HashMap::new();
    for index in (0..points.len()).sorted_by_key(|&it| (&points[it].statement, &points[it].test)) {
        let count = counts.entry(names[index].clone()).or_insert(0);
        *count += 1;
        if *count > 1 {
            names[index] += &format!(" ({count})");
        }
    }
    names
}

/// Keeps a map with holes from showing green.
fn whole_status(map: &Map) -> TestCaseStatus {
    if map.doubts.is_empty() && map.errors.is_empty() && map.left.is_empty() {
        return TestCaseStatus::success();
    }
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    let mut caveats = caveats(map).into_iter().map(|it| it.in_a_line());
    status.set_message(printable(&caveats.join("; ")));
    status
}

fn status(map: &Map, cell: &Cell, causes: &[&Cause], out: &Path) -> TestCaseStatus {
    let kind = match cell.verdict {
        Verdict::Held => return TestCaseStatus::success(),
        Verdict::Failed if causes.iter().all(|cause| cause.is_known) => {
            return skipped(&format!("in the baseline: {}", outcome(cell)));
        }
        Verdict::Inconclusive if map.has_missed(cell) => {
            return skipped(&cell.doubts.join("; "));
        }
        Verdict::Inconclusive => NonSuccessKind::Error,
        Verdict::Failed | Verdict::Aborted => NonSuccessKind::Failure,
    };
    let details = details(cell, out);
    let mut status = TestCaseStatus::non_success(kind);
    status
        .set_type(outcome(cell))
        .set_message(brief(details.first().map_or("", String::as_str), 500))
        .set_description(legible(&details.join("\n")));
    status
}

fn by_harm(cell: &Cell) -> impl Iterator<Item = &Value> {
    let findings = cell.findings.iter();
    findings.sorted_by_key(|it| harm_rank(it["kind"].as_str().unwrap_or_default()))
}

fn details(cell: &Cell, out: &Path) -> Vec<String> {
    let texts = |key| by_harm(cell).filter_map(move |it| it[key].as_str());
    let count = format!("It failed in {} of {} runs.", cell.failed_runs, cell.runs);
    let commands = cell.repro.iter().map(|it| repro::command(out, it));
    let lines = chain!(
        texts("summary").map(str::to_owned),
        cell.doubts.iter().cloned(),
        cell.source.iter().map(|it| format!("Where: {it}")),
        cell.callers.iter().map(|it| format!("  from {it}")),
        cell.point.test.iter().map(|it| format!("Test: {it}")),
        texts("cure").unique().map(|it| format!("Cure: {it}")),
        commands.map(|it| format!("{count} Repro: {it}")),
    );
    lines.collect()
}

fn skipped(why: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::skipped();
    status.set_message(printable(why));
    status
}
