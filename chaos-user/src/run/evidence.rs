//! Asks the database what the checks need to know, before the faults and after them.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::join_all;

use super::log::Log;
use crate::experiment::Plan;
use crate::history::{Event, Phase};
use crate::observe::{Database, TaskTable, check_invariant, count_executions, live_owners};

/// `patience` is how long a row of `no_rows` must stay, to be more than work in progress.
pub async fn gather(
    database: &Database,
    plan: &Plan,
    phase: Phase,
    patience: Duration,
) -> Vec<Result<Event>> {
    let invariants = plan.expect.no_rows.iter();
    let mut answers =
        join_all(invariants.map(|sql| check_invariant(database, sql, phase, patience))).await;
    if let Some(sql) = plan.queue.as_ref().and_then(|it| it.executions.as_ref()) {
        answers.insert(0, count_executions(database, sql, phase).await);
    }
    answers
}

/// Tries the queries that are first needed later, so that a mistake in one costs no run.
pub async fn rehearse(database: &Database, plan: &Plan) -> Vec<anyhow::Error> {
    let (queue, mut errors) = (plan.queue.clone().unwrap_or_default(), Vec::new());
    if let Some(sql) = &queue.tasks {
        errors.extend(TaskTable::read(database, sql).await.err());
    }
    if let Some(sql) = &queue.live_owners {
        errors.extend(live_owners(database, sql).await.err());
    }
    if let Some(sql) = &plan.events.writes {
        errors.extend(
            database
                .rows(sql, 0)
                .await
                .context("the query `writes` under [events] failed")
                .err(),
        );
    }
    errors
}

pub fn scrubbed(mut event: Event, log: &Log) -> Event {
    if let Event::Invariant { sql, sample, .. } = &mut event {
        let texts = sample.iter_mut().flatten().flatten().chain([sql]);
        texts.for_each(|text| *text = log.scrubbed(text));
    }
    event
}
