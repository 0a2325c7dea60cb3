//! Groups the failing cells by what went wrong.

use std::cmp::Reverse;

use super::Baseline;
use super::enumerate::anchor;
use super::map::{Cause, Cell, InjectionPoint, Map};
use crate::history::Verdict;

/// These come from a setting or a habit of the whole agent, wherever the fault lands.
const AGENT_WIDE: [&str; 6] = [
    "orphaned-lock",
    "leaked-transaction",
    "hung-agent",
    "retry-storm",
    "slow-recovery",
    "pool-exhaustion",
];

/// These have one cause too, but are a new finding at a statement where they did not happen before.
const UNCAUGHT_ERRORS: [&str; 2] = ["crashed-agent", "log-pattern"];

/// Wrong data and repeated calls, then work that cannot go on. The other kinds come after these.
const BY_HARM: [&str; 12] = [
    "duplicate-write",
    "repeated-call",
    "missing-write",
    "diverged-data",
    "duplicate-execution",
    "lost-write",
    "broken-invariant",
    "broken-correlation",
    "cannot-resume",
    "stuck-task",
    "hung-agent",
    "orphaned-lock",
];

/// What the cells of one cause share, besides their kind of finding.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Scope<'a> {
    Agent,
    /// By the place of its anchor among the statements, and its text.
    Transaction(Option<usize>, &'a str),
    /// The error that keeps a script from going on, without its numbers. A lock that is left behind
    /// is one cause, wherever the script was cut.
    Error(String),
}

pub fn causes(map: &Map, baseline: Option<&Baseline>) -> Vec<Cause> {
    let mut groups: Vec<((&str, Scope), Vec<usize>)> = Vec::new();
    for (index, cell) in map.cells.iter().enumerate() {
        let findings = cell.finding_kinds().into_iter();
        for finding in findings.filter(|_| cell.verdict == Verdict::Failed) {
            let key = (finding, scope(map, cell, finding));
            match groups.iter_mut().find(|(known, _)| *known == key) {
                Some((_, cells)) => cells.push(index),
                None => groups.push((key, vec![index])),
            }
        }
    }
    if map.work.is_some() {
        let harm = |finding| BY_HARM.iter().position(|&it| it == finding);
        groups.sort_by(|(one, _), (other, _)| one.cmp(other));
        groups.sort_by_key(|&((finding, _), _)| harm(finding).unwrap_or(BY_HARM.len()));
    }
    let causes = groups.into_iter().map(|((finding, scope), mut cells)| {
        let failing: Vec<_> = cells.iter().map(|&it| &map.cells[it].point).collect();
        cells.sort_by_cached_key(|&index| {
            let cell = &map.cells[index];
            let failure_rate = Reverse(cell.failed_runs * 100 / cell.runs.max(1));
            let statement = map.statement(&cell.point.statement);
            let runs = Reverse(statement.map_or(0, |it| it.seen.runs.max(1).ilog10()));
            (
                failure_rate,
                map.is_recovery(&cell.point.statement),
                cell.point.kind,
                runs,
                Reverse(neighbours(&cell.point, &failing)),
                // Cells end in any order, and the same one must stand for the cause each time.
                map.work.map(|_| {
                    (
                        position(map, &cell.point.statement),
                        cell.point.when.name(),
                        cell.point.occurrence,
                    )
                }),
            )
        });
        let best = &map.cells[cells[0]];
        let told = best.finding(finding);
        let text = |key: &str| told.and_then(|it| it[key].as_str()).unwrap_or_default();
        let is_known = baseline.is_some_and(|baseline| {
            let had = |&index: &usize| baseline.has_at(finding, &map.cells[index].point.statement);
            match scope {
                Scope::Transaction(..) => cells.iter().any(had),
                Scope::Agent if AGENT_WIDE.contains(&finding) => baseline.has(finding),
                Scope::Agent | Scope::Error(_) => cells.iter().all(had),
            }
        });
        Cause {
            finding: finding.into(),
            summary: text("summary").into(),
            cure: text("cure").into(),
            repro: best.repro.clone(),
            source: best.source.clone(),
            cells,
            is_known,
        }
    });
    causes.collect()
}

fn scope<'a>(map: &'a Map, cell: &'a Cell, finding: &str) -> Scope<'a> {
    if AGENT_WIDE.contains(&finding) || UNCAUGHT_ERRORS.contains(&finding) {
        return Scope::Agent;
    }
    if finding == "cannot-resume"
        && let Some(told) = cell.finding(finding)
        && let Some(error) = told["evidence"]["error"].as_str()
    {
        return Scope::Error(error.replace(|it: char| it.is_ascii_digit(), ""));
    }
    let anchor = place(map, cell, finding);
    Scope::Transaction(position(map, anchor), anchor)
}

fn position(map: &Map, statement: &str) -> Option<usize> {
    map.index.get(statement).map(|&(index, _)| index)
}

/// How many of the occurrences on either side fail in the same way. Where a program's threads race,
/// the first and the last occurrence that fail are those that may pass the next time.
fn neighbours(point: &InjectionPoint, failing: &[&InjectionPoint]) -> usize {
    let is_beside = |other: &&&InjectionPoint| {
        let occurrences = point.occurrence.zip(other.occurrence);
        (other.when, other.kind) == (point.when, point.kind)
            && other.statement == point.statement
            && occurrences.is_some_and(|(one, other)| one.abs_diff(other) == 1)
    };
    failing.iter().filter(is_beside).count()
}

/// The cell's transaction, by its anchor.
fn place<'a>(map: &'a Map, cell: &'a Cell, finding: &str) -> &'a str {
    // Of two faults, the first is to blame for what it causes alone.
    let statement = map.statement(&cell.point.statement);
    let first = statement.and_then(|it| map.cell(it.after.as_ref()?));
    let first = first.filter(|first| first.finding_kinds().contains(&finding));
    let statement = &first.unwrap_or(cell).point.statement;
    let mut transactions = map.transactions.iter();
    transactions
        .find(|it| it.statements.contains(statement))
        .and_then(|transaction| anchor(map, transaction))
        .map_or(statement, |anchor| &anchor.seen.text)
}
