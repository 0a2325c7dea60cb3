//! From which lines the first reference sent each statement and, in a suite, in which tests.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::map::Map;
use super::point::InjectionPoint;
use super::role::Role;
use crate::experiment::When;
use crate::history::{Stack, TracedStatement, TracedTransaction, Traces, Work};

/// The next is tried if one turns out to be of no use.
const TESTS_A_REACH: usize = 3;
/// A retry may lie in any caller, so a write is cut by several ways to its line.
const STACKS_A_WRITE: usize = 3;

/// One moment of one statement, as one stack sends it. This is part of `map.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reach {
    pub statement: String,
    pub when: When,
    pub stack: Stack,
    /// In a suite, the test that is likeliest to notice a wrong result comes first.
    pub by: Vec<Occurrences>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Occurrences {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
    pub numbers: Vec<u32>,
    #[serde(skip)]
    rereads: u32,
}

/// `texts` are those of the statements that `traces` refers to, which the map has learnt.
pub fn reaches(map: &Map, texts: &[String], traces: &Traces) -> Vec<Reach> {
    let is_suite = map.work == Some(Work::Suite);
    let role = |step: &TracedStatement| Some(map.statement(&texts[step.statement])?.role);
    let mut found: BTreeMap<(&str, &Stack, &str), Reach> = BTreeMap::new();
    for transaction in traces.transactions.iter().filter(|it| !it.is_the_tests) {
        let moments = match is_suite {
            true => moments_in_a_test(transaction, role),
            false => every_moment(transaction),
        };
        for (step, when, number) in moments {
            let (statement, stack) = (&texts[step.statement], &traces.stacks[step.stack]);
            let reach = found.entry((statement, stack, when.name()));
            let reach = reach.or_insert_with(|| Reach {
                statement: statement.clone(),
                when,
                stack: stack.clone(),
                by: Vec::new(),
            });
            let same = reach.by.pop_if(|it| it.test == transaction.test);
            let mut of_test = same.unwrap_or_else(|| Occurrences {
                test: transaction.test.clone(),
                numbers: Vec::new(),
                rereads: transaction.rereads,
            });
            of_test.numbers.push(number);
            reach.by.push(of_test);
        }
    }
    let mut reaches = Vec::from_iter(found.into_values());
    for reach in &mut reaches {
        // By its name at last, since a plugin may shuffle the tests.
        (reach.by).sort_by_key(|it| (Reverse(it.rereads), it.numbers.len(), it.test.clone()));
        reach.by.truncate(TESTS_A_REACH);
        for numbers in reach.by.iter_mut().map(|it| &mut it.numbers) {
            numbers.sort();
            numbers.dedup();
        }
    }
    match is_suite {
        true => with_few_stacks(map, reaches),
        false if traces.stacks.iter().all(Vec::is_empty) => Vec::new(),
        false => reaches,
    }
}

type Moments<'a> = Vec<(&'a TracedStatement, When, u32)>;

fn every_moment(transaction: &TracedTransaction) -> Moments<'_> {
    let each = transaction.steps.iter().flat_map(|step| {
        let numbers = [
            (When::BeforeStatement, Some(step.sent)),
            (When::AfterStatement, Some(step.ran)),
            (When::BeforeCommit, step.committed),
            (When::AfterCommit, step.committed),
        ];
        (numbers.into_iter()).filter_map(move |(when, number)| Some((step, when, number?)))
    });
    each.collect()
}

/// Those that differ in what they mean, as in `enumerate`, but of this very transaction.
fn moments_in_a_test(
    transaction: &TracedTransaction,
    role: impl Fn(&TracedStatement) -> Option<Role>,
) -> Moments<'_> {
    let steps = (transaction.steps.iter()).filter_map(|step| Some((step, role(step)?)));
    let changes = steps.clone().filter(|(_, role)| role.may_change());
    let anchor = changes.min_by_key(|&(_, role)| role).map(|(step, _)| step);
    let mut moments = Vec::new();
    if let Some((step, number)) = anchor.and_then(|it| Some((it, it.committed?))) {
        moments.push((step, When::AfterCommit, number));
        moments.push(match transaction.is_interactive {
            true => (step, When::BeforeCommit, number),
            false => (step, When::BeforeStatement, step.sent),
        });
    }
    if transaction.is_interactive || anchor.is_none() {
        let steps = steps.filter(|&(_, role)| role != Role::Schema);
        moments.extend(steps.map(|(step, _)| (step, When::AfterStatement, step.ran)));
    }
    moments
}

fn with_few_stacks(map: &Map, mut reaches: Vec<Reach>) -> Vec<Reach> {
    reaches.sort_by_key(|it| Reverse(it.by[0].rereads));
    let mut counts: HashMap<_, usize> = HashMap::new();
    reaches.retain(|reach| {
        let statement = map.statement(&reach.statement);
        let writes = statement.is_some_and(|it| it.role == Role::Write);
        let line = (reach.statement.clone(), reach.stack.first().cloned());
        let count = counts.entry((line, reach.when.name())).or_default();
        *count += 1;
        *count <= if writes { STACKS_A_WRITE } else { 1 }
    });
    reaches.sort_by_key(|it| (it.stack.clone(), it.statement.clone()));
    reaches
}

/// For a cell whose own run does not tell. Concurrent work may send an occurrence from another
/// line each time, so there all occurrences must agree.
pub fn recorded_stack(map: &Map, point: &InjectionPoint) -> Stack {
    let reaches = map.reaches.iter();
    let reaches = reaches.filter(|it| it.when == point.when && it.statement == point.statement);
    let is_in_order = map.agents == 1 && map.work.is_some_and(|it| !it.never_exits());
    let has_it = |it: &Occurrences| {
        it.test == point.test
            && point
                .occurrence
                .is_some_and(|own| it.numbers.contains(&own))
    };
    let own = reaches.clone().find(|it| it.by.iter().any(has_it));
    own.filter(|_| is_in_order).map_or_else(
        || {
            let lines = reaches.map(|it| it.stack.first().cloned());
            Vec::from_iter(lines.into_iter().all_equal_value().ok().flatten())
        },
        |it| it.stack.clone(),
    )
}
