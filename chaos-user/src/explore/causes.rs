//! Groups the failing cells by what went wrong.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::Baseline;
use super::call_graph::{CallGraph, Function};
use super::enumerate::anchor;
use super::map::{Cause, Cell, Map};
use super::point::InjectionPoint;
use crate::experiment::When;
use crate::history::{Verdict, Work};
use crate::report::harm_rank;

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

/// One request that runs twice, or half, can leave all of these.
const WRONG_DATA: [&str; 4] = [
    "duplicate-write",
    "missing-write",
    "diverged-data",
    "broken-invariant",
];

/// What the cells of one cause share, besides their kind of finding.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Scope<'a> {
    Agent,
    /// In a server or a suite, whose retries repeat a whole function.
    Function(Function<'a>),
    /// By its anchor's text.
    Transaction(&'a str),
    /// The error that keeps a script from going on, without its numbers. A lock that is left behind
    /// is one cause, wherever the script was cut.
    Error(String),
}

struct Group<'a> {
    /// The most harmful among its cells.
    finding: &'a str,
    scope: Scope<'a>,
    cells: Vec<usize>,
    /// Those that differ. One function may serve unrelated requests.
    tables: BTreeSet<&'a str>,
}

pub fn causes(map: &Map, baseline: Option<&Baseline>) -> Vec<Cause> {
    let graph = CallGraph::of(map);
    let mut groups = groups(map, &graph);
    (groups.iter_mut()).for_each(|it| put_best_first(map, it));
    // Cells end in any order, and the causes must come in the same one each time.
    groups.sort_by_cached_key(|group| {
        let best = &map.cells[group.cells[0]].point;
        let is_at_start_up = |&index: &usize| {
            let statement = map.statement(&map.cells[index].point.statement);
            statement.is_some_and(|it| it.after.is_none() && it.seen.runs <= map.agents.into())
        };
        let crashes = group.finding == "crashed-agent";
        let place = match &group.scope {
            Scope::Function(function) => (None, Some(function.clone()), ""),
            &Scope::Transaction(anchor) => (position(map, anchor), None, anchor),
            _ => (position(map, &best.statement), None, &*best.statement),
        };
        let rank = (
            harm_rank(group.finding),
            crashes && group.cells.iter().all(is_at_start_up),
        );
        (rank, group.finding, place, group.tables.clone())
    });
    let causes = groups.into_iter().map(|group| {
        let Group { finding, cells, .. } = group;
        let best = &map.cells[cells[0]];
        let told = best.finding(finding);
        let text = |key: &str| told.and_then(|it| it[key].as_str()).unwrap_or_default();
        let is_known = baseline.is_some_and(|baseline| {
            let had = |&index: &usize| baseline.has_at(finding, &map.cells[index], (map, &graph));
            match group.scope {
                Scope::Transaction(_) | Scope::Function(_) => cells.iter().any(had),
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

fn groups<'a>(map: &'a Map, graph: &CallGraph) -> Vec<Group<'a>> {
    let is_wrong_data = |it: &str| map.work == Some(Work::Server) && WRONG_DATA.contains(&it);
    let mut groups: Vec<Group> = Vec::new();
    let cells = map.cells.iter().enumerate();
    for (index, cell) in cells.filter(|(_, it)| it.verdict == Verdict::Failed) {
        let tables = cell.findings.iter().map(|it| &it["evidence"]["table"]);
        let tables: BTreeSet<_> = tables.filter_map(|it| it.as_str()).collect();
        for finding in cell.finding_kinds() {
            let mut group = Group {
                finding,
                scope: scope(map, graph, cell, finding),
                cells: vec![index],
                tables: tables
                    .iter()
                    .copied()
                    .filter(|_| is_wrong_data(finding))
                    .collect(),
            };
            let is_alike = |other: &mut Group| {
                let are_apart = matches!(group.scope, Scope::Function(_))
                    && !(tables.is_empty() || other.tables.is_empty())
                    && tables.is_disjoint(&other.tables);
                let are_of_a_kind = is_wrong_data(finding) && is_wrong_data(other.finding);
                other.scope == group.scope
                    && (other.finding == finding || are_of_a_kind)
                    && !are_apart
            };
            for other in Vec::from_iter(groups.extract_if(.., is_alike)) {
                group.finding =
                    std::cmp::min_by_key(group.finding, other.finding, |it| harm_rank(it));
                group.cells.extend(other.cells);
                group.tables.extend(other.tables);
            }
            group.cells.sort();
            group.cells.dedup();
            groups.push(group);
        }
    }
    groups
}

fn put_best_first(map: &Map, group: &mut Group) {
    let failing: Vec<_> = group.cells.iter().map(|&it| &map.cells[it].point).collect();
    group.cells.sort_by_cached_key(|&index| {
        let (cell, point) = (&map.cells[index], &map.cells[index].point);
        let failure_rate = Reverse(cell.failed_runs * 100 / cell.runs.max(1));
        let statement = map
            .statement(&point.statement)
            .filter(|_| point.test.is_none());
        let runs = Reverse(statement.map_or(0, |it| it.seen.runs.max(1).ilog10()));
        let is_function = matches!(group.scope, Scope::Function(_));
        (
            (cell.finding(group.finding).is_none(), failure_rate),
            (map.is_recovery(&point.statement), point.kind),
            // A function that runs twice shows best where its first write has committed.
            is_function.then(|| (point.when != When::AfterCommit, cell.source.clone())),
            (runs, Reverse(neighbours(point, &failing))),
            (position(map, &point.statement), point.key()),
        )
    });
}

fn scope<'a>(map: &'a Map, graph: &CallGraph, cell: &'a Cell, finding: &str) -> Scope<'a> {
    if AGENT_WIDE.contains(&finding) || UNCAUGHT_ERRORS.contains(&finding) {
        return Scope::Agent;
    }
    if finding == "cannot-resume"
        && let Some(told) = cell.finding(finding)
        && let Some(error) = told["evidence"]["error"].as_str()
    {
        return Scope::Error(error.replace(|it: char| it.is_ascii_digit(), ""));
    }
    let has_handlers = matches!(map.work, Some(Work::Server | Work::Suite));
    match graph.owner(cell.stack()).filter(|_| has_handlers) {
        Some(function) => Scope::Function(function),
        None => Scope::Transaction(place(map, cell, finding)),
    }
}

/// Where a script first sent it. Other work may send its statements in another order each time.
fn position(map: &Map, statement: &str) -> Option<usize> {
    let index = map.index.get(statement).map(|&(index, _)| index);
    index.filter(|_| map.work == Some(Work::Script))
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
