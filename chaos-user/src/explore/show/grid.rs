//! Lays the map out: statements down, moments and kinds across.

use std::collections::HashSet;

use serde::Serialize;

use crate::experiment::When;
use crate::explore::map::{ANY_REQUEST, Cell, FaultKind, InjectionPoint, Map, Statement};
use crate::history::Verdict;

const MOMENTS: [When; 5] = [
    When::BeforeStatement,
    When::AfterStatement,
    When::BeforeCommit,
    When::AfterCommit,
    When::Request,
];

#[derive(Serialize)]
pub struct Grid<'a> {
    pub moments: Vec<Moment>,
    pub rows: Vec<Row<'a>>,
    /// The statements that have no cell.
    pub untried: Vec<&'a Statement>,
}

#[derive(Serialize)]
pub struct Moment {
    pub when: When,
    pub kinds: Vec<FaultKind>,
}

#[derive(Serialize)]
pub struct Row<'a> {
    pub text: &'a str,
    pub role: &'static str,
    pub runs: Option<u64>,
    pub is_recovery: bool,
    /// It shares a transaction with the row above.
    pub continues: bool,
    pub spots: Vec<Spot<'a>>,
}

#[derive(Serialize)]
pub struct Spot<'a> {
    /// The worst of its occurrences.
    pub cell: Option<&'a Cell>,
    /// How many occurrences were cut, and how many of them failed.
    pub tried: usize,
    pub failed: usize,
    pub is_left: bool,
    pub begins_moment: bool,
    /// Its causes, counted from 1.
    pub causes: Vec<usize>,
}

impl<'a> Grid<'a> {
    pub fn of(map: &'a Map) -> Self {
        let points = || map.cells.iter().map(|cell| &cell.point).chain(&map.left);
        let moments = MOMENTS.into_iter().filter_map(|when| {
            let kinds = points()
                .filter(|point| point.when == when)
                .map(|point| point.kind);
            let mut kinds: Vec<_> = kinds.collect();
            kinds.sort();
            kinds.dedup();
            (!kinds.is_empty()).then_some(Moment { when, kinds })
        });
        let moments: Vec<_> = moments.collect();

        let by_transaction = map.transactions.iter().flat_map(|transaction| {
            let texts = transaction.statements.iter();
            texts.map(move |text| (text.as_str(), Some(transaction)))
        });
        let loose = map.statements.iter().map(|it| it.seen.text.as_str());
        let loose = loose.chain([ANY_REQUEST]).map(|text| (text, None));
        let (mut rows, mut above) = (Vec::<Row>::new(), None);
        let tried: HashSet<_> = points().map(|point| point.statement.as_str()).collect();
        let (mut unplaced, left) = (
            tried.clone(),
            map.left
                .iter()
                .map(|it| (it.statement.as_str(), it.when.name(), it.kind.name()))
                .collect(),
        );
        for (text, transaction) in by_transaction.chain(loose) {
            if !unplaced.remove(text) {
                continue;
            }
            let statement = map.statement(text);
            rows.push(Row {
                text,
                role: statement.map_or("outage", |it| it.role.name()),
                runs: statement.map(|it| it.seen.runs),
                is_recovery: map.is_recovery(text),
                continues: transaction.is_some() && transaction == above,
                spots: spots(map, text, &moments, &left),
            });
            above = transaction;
        }
        let statements = map.statements.iter();
        let untried = statements.filter(|it| !tried.contains(it.seen.text.as_str()));
        Self {
            moments,
            untried: untried.collect(),
            rows,
        }
    }
}

impl Spot<'_> {
    pub fn mark(&self) -> String {
        let numbers: Vec<_> = self.causes.iter().map(usize::to_string).collect();
        let more = if self.is_left { "…" } else { "" };
        match (self.cell.map(|cell| cell.verdict), self.tried) {
            (Some(Verdict::Failed), 1) => format!("✗{}{more}", numbers.join(",")),
            (Some(Verdict::Failed), all) => {
                format!("✗{} {}/{all}{more}", numbers.join(","), self.failed)
            }
            (Some(Verdict::Held), 1) => format!("✓{more}"),
            (Some(Verdict::Held), all) => format!("✓ ×{all}{more}"),
            (Some(_), _) => "?".into(),
            (None, _) => more.into(),
        }
    }
}

fn spots<'a>(
    map: &'a Map,
    text: &str,
    moments: &[Moment],
    left: &HashSet<(&str, &str, &str)>,
) -> Vec<Spot<'a>> {
    let columns = moments.iter().flat_map(|moment| {
        let kinds = moment.kinds.iter().enumerate();
        kinds.map(|(place, &kind)| (place == 0, moment.when, kind))
    });
    let spots = columns.map(|(begins_moment, when, kind)| {
        let is_here =
            |it: &InjectionPoint| (it.when, it.kind) == (when, kind) && it.statement == text;
        let cells = || map.cells.iter().filter(|cell| is_here(&cell.point));
        let causes = (1..).zip(&map.causes);
        let causes = causes.filter(|(_, it)| {
            it.cells
                .iter()
                .any(|&index| is_here(&map.cells[index].point))
        });
        let worst = cells().min_by_key(|it| {
            (
                it.verdict != Verdict::Failed,
                it.verdict == Verdict::Held,
                it.point.occurrence,
            )
        });
        Spot {
            cell: worst,
            tried: cells().count(),
            failed: cells().filter(|it| it.verdict == Verdict::Failed).count(),
            is_left: left.contains(&(text, when.name(), kind.name())),
            begins_moment,
            causes: causes.map(|(number, _)| number).collect(),
        }
    });
    spots.collect()
}
