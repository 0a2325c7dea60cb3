//! What the map of a pytest suite knows of its tests, and which test each cell runs.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::map::Map;
use super::point::{FaultKind, InjectionPoint};
use super::reaches::Reach;
use super::role::Role;
use crate::history::{Sighting, StatementStats, Suite, TestOutcome, Traces, Transaction};

/// This is part of `map.json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tests {
    pub passed: usize,
    /// By node id: why a test that fails or flakes without a fault has no cell.
    pub unusable: BTreeMap<String, String>,
    /// The tests whose code runs in a transaction of the test's or of a fixture's.
    pub wrapped: BTreeSet<String>,
    /// The writes that are sent only in such transactions, or only by tests that fail.
    pub only_wrapped: Vec<String>,
    pub only_failing: Vec<String>,
    /// The cells that were inconclusive, and have gone to another test.
    pub passed_over: Vec<InjectionPoint>,
}

impl Tests {
    /// Takes the transactions of the tests that did not pass out of `traces`.
    pub fn learn(suite: &Suite, statements: &[Sighting], traces: &mut Traces) -> Self {
        let (mut tests, mut not_passed) = (Self::default(), HashSet::new());
        for run in suite
            .tests
            .iter()
            .filter(|it| it.outcome() != Some(TestOutcome::Passed))
        {
            not_passed.insert(&run.test);
            if let Some(result) = run.result().filter(|it| it.outcome != TestOutcome::Skipped) {
                let why = format!("it failed in the recording, with {}", result.describe());
                tests.unusable.insert(run.test.clone(), why);
            }
        }
        let names = suite.tests.iter().map(|it| &it.test);
        tests.passed = names.filter(|it| !not_passed.contains(it)).unique().count();

        let [mut usable, mut wrapped, mut failing] = [const { BTreeSet::new() }; 3];
        for transaction in &traces.transactions {
            let test = transaction.test.clone().unwrap_or_default();
            let of_its_kind = match (not_passed.contains(&test), transaction.is_the_tests) {
                (true, _) => &mut failing,
                (_, true) => &mut wrapped,
                _ => &mut usable,
            };
            let sent = transaction.steps.iter().map(|it| it.statement);
            of_its_kind.extend(sent.filter(|&it| Role::of(&statements[it]) == Role::Write));
            (tests.wrapped).extend(Some(test).filter(|_| transaction.is_the_tests));
        }
        let texts = |places: BTreeSet<usize>| {
            Vec::from_iter(places.into_iter().map(|it| statements[it].text.clone()))
        };
        tests.only_failing = texts(&(&failing - &usable) - &wrapped);
        tests.only_wrapped = texts(&wrapped - &usable);
        (traces.transactions)
            .retain(|it| it.test.as_ref().is_some_and(|it| !not_passed.contains(it)));
        tests
    }
}

/// What a run heard, less all that its fixtures and its tests sent themselves.
pub fn of_the_code(heard: &StatementStats, traces: &Traces) -> StatementStats {
    let steps = traces.transactions.iter().flat_map(|it| &it.steps);
    let sent: BTreeSet<_> = steps.map(|it| it.statement).collect();
    let usable = traces.transactions.iter().filter(|it| !it.is_the_tests);
    let transactions = usable.map(|it| {
        let places = it.steps.iter().map(|it| it.statement).unique();
        Transaction {
            statements: places.map(|it| heard.statements[it].text.clone()).collect(),
            is_interactive: it.is_interactive,
        }
    });
    StatementStats {
        statements: sent
            .iter()
            .map(|&it| heard.statements[it].clone())
            .collect(),
        transactions: transactions.unique().collect(),
        in_the_agent: heard.in_the_agent,
        ..StatementStats::default()
    }
}

/// The cells of one reach: those of the first of its tests that is still of use.
pub fn points(map: &Map, reach: &Reach, kind: FaultKind) -> Vec<InjectionPoint> {
    candidates(map, reach, kind).next().unwrap_or_default()
}

/// Whether another test could be tried in this cell's place.
pub fn has_a_stand_in(map: &Map, point: &InjectionPoint) -> bool {
    let reaches = map.reaches.iter();
    let mut reaches = reaches.filter(|it| it.when == point.when && it.statement == point.statement);
    reaches.any(|reach| {
        let mut candidates = candidates(map, reach, point.kind);
        candidates
            .next()
            .is_some_and(|it| it.first() == Some(point))
            && candidates.next().is_some()
    })
}

fn candidates<'a>(
    map: &'a Map,
    reach: &'a Reach,
    kind: FaultKind,
) -> impl Iterator<Item = Vec<InjectionPoint>> + 'a {
    let most = map.selection.occurrences.unwrap_or(1) as usize;
    reach.by.iter().filter_map(move |by| {
        let tests = map.tests.as_ref()?;
        by.test
            .as_ref()
            .filter(|it| !tests.unusable.contains_key(*it))?;
        let points = by.numbers.iter().take(most).map(|&number| InjectionPoint {
            statement: reach.statement.clone(),
            when: reach.when,
            kind,
            occurrence: Some(number),
            test: by.test.clone(),
        });
        let points = Vec::from_iter(points);
        (!tests.passed_over.contains(points.first()?)).then_some(points)
    })
}
