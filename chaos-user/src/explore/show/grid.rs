//! Lays the map out: statements down, moments and kinds across.

use std::collections::HashMap;

use itertools::Itertools;
use serde::{Serialize, Serializer};

use super::account::{CellLink, causes_of_cells};
use crate::experiment::When;
use crate::explore::map::{ANY_REQUEST, Cell, Map, Statement};
use crate::explore::point::{FaultKind, InjectionPoint};
use crate::history::Verdict;

const MOST_CAUSES_A_SPOT: usize = 2;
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
    /// Each of its cells has been run, and held.
    pub has_held: bool,
    /// The lines that send it, those at which a cell failed first.
    pub sources: Vec<RowSource>,
    pub spots: Vec<Spot<'a>>,
}

#[derive(Serialize)]
pub struct RowSource {
    text: String,
    has_failed: bool,
}

#[derive(Serialize)]
pub struct Spot<'a> {
    pub when: When,
    pub kind: FaultKind,
    /// The worst of its cells, which differ in their occurrence or their test.
    #[serde(serialize_with = "as_link")]
    pub cell: Option<&'a Cell>,
    /// How many cells it has, and how many of them failed.
    pub tried: usize,
    pub failed: usize,
    pub is_left: bool,
    pub begins_moment: bool,
    /// Its worst causes, counted from 1, such as `1,4+`.
    pub causes: String,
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
        let mut unplaced = by_statement(map);
        let statements = map.statements.iter();
        let untried = statements.filter(|it| !unplaced.contains_key(it.seen.text.as_str()));
        let untried = untried.collect();
        for (text, transaction) in by_transaction.chain(loose) {
            let Some(points) = unplaced.remove(text) else {
                continue;
            };
            let statement = map.statement(text);
            rows.push(Row {
                text,
                role: statement.map_or("outage", |it| it.role.name()),
                runs: statement.map(|it| it.seen.runs),
                is_recovery: map.is_recovery(text),
                continues: transaction.is_some() && transaction == above,
                has_held: points.left.is_empty()
                    && (points.cells.iter()).all(|(it, _)| it.verdict == Verdict::Held),
                sources: points.sources(),
                spots: points.spots(&moments),
            });
            above = transaction;
        }
        Self {
            moments,
            untried,
            rows,
        }
    }
}

/// A whole cell would bring all of its evidence into the template.
fn as_link<S: Serializer>(cell: &Option<&Cell>, serializer: S) -> Result<S::Ok, S::Error> {
    cell.map(CellLink::to).serialize(serializer)
}

impl Spot<'_> {
    pub fn mark(&self) -> String {
        let more = if self.is_left { "…" } else { "" };
        match (self.cell.map(|cell| cell.verdict), self.tried) {
            (Some(Verdict::Failed), 1) => format!("✗{}{more}", self.causes),
            (Some(Verdict::Failed), all) => {
                format!("✗{} {}/{all}{more}", self.causes, self.failed)
            }
            (Some(Verdict::Held), 1) => format!("✓{more}"),
            (Some(Verdict::Held), all) => format!("✓ ×{all}{more}"),
            (Some(_), _) => "?".into(),
            (None, _) => more.into(),
        }
    }
}

/// A statement's cells, each with the numbers of its causes, and the points that are left to run.
#[derive(Default)]
struct Points<'a> {
    cells: Vec<(&'a Cell, Vec<usize>)>,
    left: Vec<&'a InjectionPoint>,
}

/// The page is made again after each run, so nothing here searches all cells for each spot.
fn by_statement(map: &Map) -> HashMap<&str, Points<'_>> {
    let mut all: HashMap<&str, Points> = HashMap::new();
    for (cell, causes) in map.cells.iter().zip(causes_of_cells(map)) {
        let numbers = causes.iter().map(|index| index + 1).collect();
        let points = all.entry(&cell.point.statement).or_default();
        points.cells.push((cell, numbers));
    }
    for point in &map.left {
        all.entry(&point.statement).or_default().left.push(point);
    }
    all
}

impl<'a> Points<'a> {
    fn spots(&self, moments: &[Moment]) -> Vec<Spot<'a>> {
        let columns = moments.iter().flat_map(|moment| {
            let kinds = moment.kinds.iter().enumerate();
            kinds.map(|(place, &kind)| self.spot(moment.when, kind, place == 0))
        });
        columns.collect()
    }

    fn spot(&self, when: When, kind: FaultKind, begins_moment: bool) -> Spot<'a> {
        let is_here = |it: &InjectionPoint| (it.when, it.kind) == (when, kind);
        let here = || self.cells.iter().filter(|(cell, _)| is_here(&cell.point));
        let worst = here().min_by_key(|(it, causes)| {
            (
                it.verdict != Verdict::Failed,
                it.verdict == Verdict::Held,
                causes.first(),
                it.point.occurrence,
                &it.point.test,
            )
        });
        let causes = here().flat_map(|(_, causes)| causes);
        let mut causes = causes.sorted().dedup();
        let named = causes.by_ref().take(MOST_CAUSES_A_SPOT).join(",");
        Spot {
            when,
            kind,
            cell: worst.map(|&(cell, _)| cell),
            tried: here().count(),
            failed: here()
                .filter(|(it, _)| it.verdict == Verdict::Failed)
                .count(),
            is_left: self.left.iter().any(|it| is_here(it)),
            begins_moment,
            causes: named + causes.next().map_or("", |_| "+"),
        }
    }

    fn sources(&self) -> Vec<RowSource> {
        let sources = self
            .cells
            .iter()
            .filter_map(|(cell, _)| Some((cell.verdict != Verdict::Failed, cell.source.as_ref()?)));
        let sources = sources.sorted().unique_by(|&(_, source)| source);
        let sources = sources.map(|(has_held, source)| RowSource {
            text: source.to_string(),
            has_failed: !has_held,
        });
        sources.collect()
    }
}
