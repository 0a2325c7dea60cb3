//! What is told of a cause. The page, the terminal and the annotations all draw on this.

use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

use super::brief;
use crate::explore::map::{Cause, Cell, Map};
use crate::history::{Source, Verdict, counted};
use crate::report::{differing_rows, line_to_mark, test_failed_at};

const MOST_ROWS: usize = 3;
const MOST_CALLERS: usize = 3;
/// Up to this many causes are all told in full, however alike they are.
const FEW_CAUSES: usize = 4;
const LONGEST_STATEMENT: usize = 200;
const LONGEST_REASON: usize = 300;

#[derive(Serialize)]
pub struct Account<'a> {
    /// From 1, the worst first.
    pub number: usize,
    pub kind: &'a str,
    pub is_known: bool,
    pub sentence: &'a str,
    pub source: Option<String>,
    pub callers: Vec<String>,
    /// The line that an annotation points at.
    #[serde(skip)]
    pub marked: Option<Source>,
    pub test: Option<&'a str>,
    pub failed_at: Option<String>,
    pub rows: Vec<String>,
    /// The line under `[compare]` that would accept those rows.
    pub ignore: Option<&'a str>,
    /// Kinds of finding in its cells that have no cause of their own there.
    pub also: Vec<&'a str>,
    pub cure: &'a str,
    /// Among many causes: the number of an earlier one of the same kind and cure. It is told in short.
    pub like: Option<usize>,
    pub repro: Option<&'a str>,
    /// The first shows it best.
    pub cells: Vec<CellLink<'a>>,
}

/// A cell, without its evidence.
#[derive(Serialize)]
pub struct CellLink<'a> {
    pub fault: String,
    pub statement: String,
    source: Option<String>,
    test: Option<&'a str>,
    verdict: Verdict,
    /// Its first finding, or else its first doubt.
    reason: Option<String>,
    /// Such as `failed 2 of 3 runs`.
    pub tally: String,
    report: &'a str,
    repro: Option<&'a str>,
}

impl<'a> CellLink<'a> {
    pub fn to(cell: &'a Cell) -> Self {
        let finding = cell.findings.first().and_then(|it| it["summary"].as_str());
        let reason = finding.or(cell.doubts.first().map(String::as_str));
        let runs = counted(cell.runs.into(), "run");
        Self {
            fault: cell.point.fault(),
            statement: brief(&cell.point.statement, LONGEST_STATEMENT),
            source: cell.source.as_ref().map(Source::to_string),
            test: cell.point.test.as_deref(),
            verdict: cell.verdict,
            reason: reason.map(|it| brief(it, LONGEST_REASON)),
            tally: format!("failed {} of {runs}", cell.failed_runs),
            report: &cell.report,
            repro: cell.repro.as_deref(),
        }
    }
}

/// For each cell, the indexes of its causes, the worst first.
pub fn causes_of_cells(map: &Map) -> Vec<Vec<usize>> {
    let mut all = vec![Vec::new(); map.cells.len()];
    for (index, cause) in map.causes.iter().enumerate() {
        cause.cells.iter().for_each(|&cell| all[cell].push(index));
    }
    all
}

pub fn accounts(map: &Map) -> Vec<Account<'_>> {
    let of_cells = causes_of_cells(map);
    let accounts = map.causes.iter().enumerate().map(|(index, cause)| {
        let best = &map.cells[cause.cells[0]];
        let evidence = &best.finding(&cause.finding).unwrap_or(&Value::Null)["evidence"];
        let source = cause.source.as_ref();
        let callers = source.iter().flat_map(|_| &best.callers).take(MOST_CALLERS);
        let also = cause.cells.iter().flat_map(|&cell| {
            let causes = &of_cells[cell];
            let kinds = map.cells[cell].finding_kinds().into_iter();
            kinds.filter(move |kind| causes.iter().all(|&it| map.causes[it].finding != *kind))
        });
        let cells = cause.cells.iter().map(|&it| CellLink::to(&map.cells[it]));
        Account {
            number: index + 1,
            kind: &cause.finding,
            is_known: cause.is_known,
            sentence: &cause.summary,
            source: source.map(Source::to_string),
            callers: callers.map(Source::to_string).collect(),
            marked: line_to_mark(source, evidence),
            test: best.point.test.as_deref().or(evidence["test"].as_str()),
            failed_at: test_failed_at(evidence).map(|it| it.to_string()),
            rows: differing_rows(evidence, MOST_ROWS),
            ignore: evidence["ignore"].as_str(),
            also: also.unique().collect(),
            cure: &cause.cure,
            like: earlier_alike(&map.causes, index).map(|it| it + 1),
            repro: cause.repro.as_deref(),
            cells: cells.collect(),
        }
    });
    accounts.collect()
}

/// A new cause is never shortened for the sake of one that the baseline excuses.
fn earlier_alike(causes: &[Cause], index: usize) -> Option<usize> {
    let cause = &causes[index];
    let is_alike = |it: &Cause| {
        (&it.finding, &it.cure) == (&cause.finding, &cause.cure) && (cause.is_known || !it.is_known)
    };
    let first = causes[..index].iter().position(is_alike);
    first.filter(|_| causes.len() > FEW_CAUSES)
}

/// The cause to begin with: the worst that is not in the baseline.
pub fn worst_new<'a, 'm>(accounts: &'a [Account<'m>]) -> Option<&'a Account<'m>> {
    accounts.iter().find(|it| !it.is_known)
}

impl Account<'_> {
    /// Where it happened, each line under its label. None of these may be cut or broken.
    pub fn places(&self) -> Vec<(&'static str, &str)> {
        let source = self.source.iter().map(|it| ("where", it.as_str()));
        let callers = self.callers.iter().map(|it| ("from", it.as_str()));
        let test = self.test.map(|it| ("test", it));
        let failed_at = self.failed_at.as_deref().map(|it| ("fails", it));
        source.chain(callers).chain(test).chain(failed_at).collect()
    }
}
