//! `junit.xml`: a test case for the exploration itself, and one for each cell.

use std::time::Duration;

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{brief, caveats, outcome};
use crate::explore::map::{Cell, InjectionPoint, Map};
use crate::history::Verdict;
use crate::report::{legible, printable};

const LONGEST_STATEMENT: usize = 200;

pub fn render(map: &Map) -> Result<String> {
    let name = printable(&map.name);
    let case = |point: &InjectionPoint, status| {
        let statement = brief(&point.statement, LONGEST_STATEMENT);
        let mut case = TestCase::new(point.slug(), status);
        case.set_classname(format!("pgchaos.{name}"))
            .set_system_out(format!("{} at {statement}", point.fault()));
        case
    };
    let mut suite = TestSuite::new(&name);
    let mut whole = TestCase::new("exploration", whole_status(map));
    whole.set_classname(format!("pgchaos.{name}"));
    suite.add_test_case(whole);
    for (index, cell) in map.cells.iter().enumerate() {
        suite.add_test_case(case(&cell.point, status(map, index, cell)));
    }
    suite.add_test_cases(map.left.iter().map(|point| case(point, skipped("not run"))));
    let took = Duration::try_from_secs_f64(map.seconds).unwrap_or_default();
    suite.set_time(took);
    let mut report = Report::new("pgchaos");
    report.set_time(took).add_test_suite(suite);
    Ok(report.to_string()?)
}

/// Keeps a map with holes from showing green.
fn whole_status(map: &Map) -> TestCaseStatus {
    if map.doubts.is_empty() && map.errors.is_empty() && map.left.is_empty() {
        return TestCaseStatus::success();
    }
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    status.set_message(printable(&caveats(map).join("; ")));
    status
}

fn status(map: &Map, index: usize, cell: &Cell) -> TestCaseStatus {
    let mut causes = map.causes.iter().filter(|it| it.cells.contains(&index));
    let kind = match cell.verdict {
        Verdict::Held => return TestCaseStatus::success(),
        Verdict::Failed if causes.all(|cause| cause.is_known) => {
            return skipped(&format!("in the baseline: {}", outcome(cell)));
        }
        Verdict::Inconclusive if map.has_missed(cell) => {
            return skipped(&cell.doubts.join("; "));
        }
        Verdict::Inconclusive => NonSuccessKind::Error,
        Verdict::Failed | Verdict::Aborted => NonSuccessKind::Failure,
    };
    let summaries = cell.findings.iter().filter_map(|it| it["summary"].as_str());
    let count = format!("It failed in {} of {} runs.", cell.failed_runs, cell.runs);
    let details: Vec<_> = (summaries.map(str::to_owned))
        .chain(cell.doubts.iter().cloned())
        .chain(cell.repro.iter().map(|it| format!("{count} Repro: {it}")))
        .collect();
    let mut status = TestCaseStatus::non_success(kind);
    status
        .set_type(outcome(cell))
        .set_message(brief(details.first().map_or("", String::as_str), 500))
        .set_description(legible(&details.join("\n")));
    status
}

fn skipped(why: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::skipped();
    status.set_message(printable(why));
    status
}
