//! From statements to the cells worth running.
//!
//! Two cells mean the same if they leave the server in the same state and tell the agent the same
//! thing. Inside a transaction, losing a statement or its reply both end in a rollback; in
//! autocommit, `after-statement` is `after-commit`; and `in-flight` is always one of its neighbours.

use std::collections::HashSet;

use super::map::{ANY_REQUEST, FaultKind, InjectionPoint, Map, Statement};
use super::role::Role;
use crate::experiment::When;
use crate::history::Transaction;

/// All of the map's cells, the likeliest to fail first.
pub fn injection_points(map: &Map) -> Vec<InjectionPoint> {
    let (mut ranked, mut known) = (Vec::new(), HashSet::new());
    let mut add = |statement: &Statement, when, suits: &dyn Fn(FaultKind) -> bool| {
        for &kind in map.kinds.iter().filter(|&&kind| suits(kind)) {
            let point = InjectionPoint {
                statement: statement.seen.text.clone(),
                when,
                kind,
            };
            let key = (point.statement.clone(), when.name(), kind.name());
            if is_within_reach(map, statement) && known.insert(key) {
                ranked.push(((statement.role, statement.seen.runs == 1, kind), point));
            }
        }
    };
    // Where nothing is written, one way of losing the connection tells as much as all.
    let is_first = |kind| Some(&kind) == map.kinds.first();
    let withholds_requests = |kind: FaultKind| kind.is_abrupt() || kind == FaultKind::Blackhole;

    for transaction in &map.transactions {
        let Some(anchor) = anchor(map, transaction) else {
            continue;
        };
        match (anchor.role, transaction.is_interactive) {
            (Role::Write | Role::Call, true) => {
                // After the commit, an orphaned backend holds no more than it did before.
                add(anchor, When::AfterCommit, &|kind| {
                    kind != FaultKind::Orphan || is_first(kind)
                });
                add(anchor, When::BeforeCommit, &withholds_requests);
            }
            (Role::Write | Role::Call, false) => {
                add(anchor, When::AfterCommit, &|_| true);
                add(anchor, When::BeforeStatement, &withholds_requests);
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

    // Only an outage shows how agents retry, and whether a pool fills again.
    let abrupt = map.kinds.iter().find(|kind| kind.is_abrupt());
    if let Some(&kind) = abrupt.filter(|_| !ranked.is_empty()) {
        let point = InjectionPoint {
            statement: ANY_REQUEST.into(),
            when: When::Request,
            kind,
        };
        ranked.push(((Role::Call, true, kind), point));
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, point)| point).collect()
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
