//! Asks the database what the checks need to know, before the faults and after them.

use anyhow::{Context, Result};

use super::log::Log;
use crate::experiment::Plan;
use crate::history::{Event, Phase};
use crate::observe::{Database, TaskTable, live_owners};

const SAMPLE_ROWS: usize = 10;

pub async fn gather(database: &Database, plan: &Plan, phase: Phase) -> Vec<Result<Event>> {
    let mut answers = Vec::new();
    if let Some(sql) = plan
        .queue
        .as_ref()
        .and_then(|queue| queue.executions.as_ref())
    {
        let counted = database.executions(sql).await;
        let event = counted.map(|(total, repeated)| Event::Executions {
            phase,
            total,
            repeated,
            nulls: 0,
            column: None,
        });
        answers.push(event.context("the query `executions` under [queue] failed"));
    }
    for sql in &plan.expect.no_rows {
        let rows = database.rows(sql, SAMPLE_ROWS).await;
        let event = rows.map(|rows| Event::Invariant {
            phase,
            sql: sql.clone(),
            rows: rows.count,
            sample: rows.sample,
            passing: 0,
            kept_changing: false,
        });
        answers.push(event.with_context(|| format!("the query `{sql}` under [expect] failed")));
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
