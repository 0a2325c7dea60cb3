//! Asks the database what the checks need to know, before the faults and after them.

use anyhow::{Context, Result};

use super::log::Log;
use crate::experiment::Plan;
use crate::history::{Event, Phase};
use crate::observe::Database;

const SAMPLE_ROWS: usize = 10;

/// Gives the queries that failed.
pub async fn gather(
    database: &Database,
    plan: &Plan,
    phase: Phase,
    log: &mut Log,
) -> Vec<anyhow::Error> {
    let mut answers: Vec<Result<Event>> = Vec::new();
    if let Some(sql) = plan
        .queue
        .as_ref()
        .and_then(|queue| queue.executions.as_ref())
    {
        let counted = database
            .executions(sql)
            .await
            .context("the query `executions` under [queue] failed");
        answers.push(counted.map(|(total, repeated)| Event::Executions {
            phase,
            total,
            repeated,
        }));
    }
    for sql in &plan.expect.no_rows {
        let rows = database
            .rows(sql, SAMPLE_ROWS)
            .await
            .with_context(|| format!("the query `{sql}` under [expect] failed"));
        answers.push(rows.map(|mut rows| {
            rows.sample
                .iter_mut()
                .flatten()
                .flatten()
                .for_each(|value| *value = log.scrubbed(value));
            Event::Invariant {
                phase,
                sql: log.scrubbed(sql),
                rows: rows.count,
                sample: rows.sample,
            }
        }));
    }
    answers
        .into_iter()
        .filter_map(|answer| answer.map(|event| log.record(event)).err())
        .collect()
}
