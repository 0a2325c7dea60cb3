//! From statements to the cells worth running.
//!
//! Two cells mean the same if they leave the server in the same state and tell the agent the same
//! thing. Inside a transaction, losing a statement or its reply both end in a rollback; in
//! autocommit, `after-statement` is `after-commit`; and `in-flight` is always one of its neighbours.

use std::collections::HashSet;

use chaos_ebpf::wire::normal_forms;
use itertools::Itertools;

use super::map::{ANY_REQUEST, Map, Statement};
use super::point::{FaultKind, InjectionPoint};
use super::role::Role;
use super::{occurrences, suite};
use crate::experiment::{Selection, When};
use crate::history::{Transaction, Work};

/// All of the map's cells, the likeliest to fail first.
pub fn injection_points(map: &Map) -> Vec<InjectionPoint> {
    if map.work == Some(Work::Suite) {
        return points_in_tests(map);
    }
    let mut ranked = Vec::new();
    let moments = moments(map);
    for &(statement, when, kind) in moments
        .iter()
        .filter(|it| is_selected(map, &it.0.seen.text))
    {
        let (role, seen) = (statement.role, &statement.seen);
        let point = |occurrence| InjectionPoint {
            statement: seen.text.clone(),
            when,
            kind,
            occurrence,
            test: None,
        };
        if map.work.is_none() {
            ranked.push((
                (Breadth::default(), role, seen.runs == 1, kind),
                point(None),
            ));
            continue;
        }
        // The other kinds show how the agent waits, which is alike at each occurrence.
        let is_first_kind = Some(&kind) == map.kinds.first();
        let most = if is_first_kind || map.selection.occurrences.is_some() {
            usize::MAX
        } else {
            1
        };
        for (round, occurrence) in occurrences::chosen(map, seen, when)
            .into_iter()
            .take(most)
            .enumerate()
        {
            let breadth = Breadth {
                changes_nothing: !role.may_change(),
                round: round + usize::from(!is_first_kind),
                is_rolled_back: when != When::AfterCommit,
            };
            ranked.push(((breadth, role, false, kind), point(Some(occurrence))));
        }
    }

    // Only an outage shows how agents retry, and whether a pool fills again.
    let has_outage =
        !moments.is_empty() && map.work != Some(Work::Script) && is_selected(map, ANY_REQUEST);
    if let Some(&kind) = map.kinds.iter().find(|kind| kind.is_abrupt() && has_outage) {
        let point = InjectionPoint {
            statement: ANY_REQUEST.into(),
            when: When::Request,
            kind,
            occurrence: map.work.map(|_| 1),
            test: None,
        };
        let breadth = Breadth {
            round: usize::from(map.work.is_some()),
            ..Breadth::default()
        };
        ranked.push(((breadth, Role::Call, true, kind), point));
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, point)| point).collect()
}

/// A test has no sibling to hold up, so a kind that waits is tried only where it leaves a lock or a doubt.
fn points_in_tests(map: &Map) -> Vec<InjectionPoint> {
    let mut ranked = Vec::new();
    for reach in (map.reaches.iter()).filter(|it| is_selected(map, &it.statement)) {
        let role = map
            .statement(&reach.statement)
            .map_or(Role::Read, |it| it.role);
        for (place, &kind) in map.kinds.iter().enumerate() {
            if kind.suits(reach.when) && (place == 0 || role.may_change()) {
                let points = suite::points(map, reach, kind).into_iter().enumerate();
                ranked.extend(points.map(|(round, point)| {
                    let breadth = Breadth {
                        changes_nothing: !role.may_change(),
                        round: round + place.min(1),
                        is_rolled_back: reach.when != When::AfterCommit,
                    };
                    ((breadth, role, kind), point)
                }));
            }
        }
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    let points = ranked.iter().map(|(_, point)| point);
    points.unique_by(|it| it.key()).cloned().collect()
}

/// A budget reaches every write once, then their other occurrences, and only then the reads.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Breadth {
    changes_nothing: bool,
    round: usize,
    is_rolled_back: bool,
}

/// By `only` and `except`.
pub fn is_selected(map: &Map, text: &str) -> bool {
    let Selection { only, except, .. } = &map.selection;
    (only.is_empty() || only.iter().any(|part| contains(text, part)))
        && !except.iter().any(|part| contains(text, part))
}

/// `part` may be typed as in the program, with capitals and literals, or as the map shows it.
pub fn contains(text: &str, part: &str) -> bool {
    let bare = |text: &str| text.to_lowercase().replace(['"', ' '], "");
    let forms = normal_forms(part);
    let text = bare(text);
    text.contains(&bare(part))
        || forms
            .first()
            .is_some_and(|form| !form.text.is_empty() && text.contains(&bare(&form.text)))
}

/// Each statement with the moments and kinds that differ in what they mean.
fn moments<'a>(map: &'a Map) -> Vec<(&'a Statement, When, FaultKind)> {
    let (mut moments, mut known) = (Vec::new(), HashSet::new());
    let mut add = |statement: &'a Statement, when: When, suits: &dyn Fn(FaultKind) -> bool| {
        for &kind in map
            .kinds
            .iter()
            .filter(|&&kind| kind.suits(when) && suits(kind))
        {
            let key = (&statement.seen.text, when.name(), kind.name());
            if is_within_reach(map, statement) && known.insert(key) {
                moments.push((statement, when, kind));
            }
        }
    };
    // Where nothing is written, one way of losing the connection tells as much as all.
    let is_first = |kind| Some(&kind) == map.kinds.first();

    for transaction in &map.transactions {
        let Some(anchor) = anchor(map, transaction) else {
            continue;
        };
        let cuts_schema = anchor.role == Role::Schema && map.work.is_some();
        let role = if cuts_schema {
            Role::Write
        } else {
            anchor.role
        };
        // In one request with DDL, a write leaves no transaction open, and would have no cell of its own.
        let others = transaction
            .statements
            .iter()
            .filter_map(|text| map.statement(text));
        for write in
            others.filter(|it| cuts_schema && it.role == Role::Write && !transaction.is_interactive)
        {
            add(write, When::AfterCommit, &is_first);
            add(write, When::BeforeStatement, &is_first);
        }
        match (role, transaction.is_interactive) {
            (Role::Write | Role::Call, true) => {
                // After the commit, an orphaned backend holds no more than it did before.
                add(anchor, When::AfterCommit, &|kind| {
                    kind != FaultKind::Orphan || is_first(kind)
                });
                add(anchor, When::BeforeCommit, &|_| true);
            }
            (Role::Write | Role::Call, false) => {
                add(anchor, When::AfterCommit, &|_| true);
                add(anchor, When::BeforeStatement, &|_| true);
            }
            (Role::Schema, _) | (_, true) => {}
            (Role::Session, false) => add(anchor, When::AfterStatement, &is_first),
            (_, false) => add(anchor, When::AfterStatement, &|kind| {
                kind != FaultKind::Orphan || is_first(kind)
            }),
        }
    }
    for statement in map.statements.iter().filter(|it| it.seen.leaves_open) {
        let locks_rows = statement.seen.text.contains(" for ");
        match statement.role {
            Role::Schema => {}
            Role::Write | Role::Call => add(statement, When::AfterStatement, &|_| true),
            Role::Read if locks_rows => add(statement, When::AfterStatement, &|_| true),
            _ => add(statement, When::AfterStatement, &is_first),
        }
    }
    moments
}

/// The statement by which a commit trigger picks this transaction: its first write that the
/// fewest others share. One that changes the schema as an agent starts has that change instead.
pub fn anchor<'a>(map: &'a Map, transaction: &Transaction) -> Option<&'a Statement> {
    let statements = transaction.statements.iter();
    let statements = statements.filter_map(|text| map.statement(text));
    // Work may make a temporary table each time.
    let recurs = (statements.clone()).all(|it| it.seen.runs > map.agents.max(1).into());
    statements.min_by_key(|statement| {
        let role = statement.role;
        (
            (role == Role::Schema) == recurs,
            !role.may_write(),
            map.transactions_with(&statement.seen.text),
            role,
        )
    })
}

/// A cell has at most two faults: its own, and the one that brings its statement about.
pub fn is_within_reach(map: &Map, statement: &Statement) -> bool {
    let after = statement.after.as_ref();
    after.is_none_or(|first| !map.is_recovery(&first.statement))
}
