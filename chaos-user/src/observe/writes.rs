//! Looks up the writes that agents believe they have made.

use std::collections::HashSet;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::executions::task_column;
use super::{Database, TaskTable};
use crate::experiment::Plan;

/// By id: those from `write_committed`, and the tasks whose work is said to be done.
pub struct Believed {
    writes: Vec<String>,
    tasks: Vec<String>,
}

impl Believed {
    /// Keeps only what the plan has a query for.
    pub fn new(plan: &Plan, mut writes: Vec<String>, mut tasks: Vec<String>) -> Self {
        match (&plan.events.writes, &plan.queue) {
            (None, Some(queue)) if queue.executions.is_some() => tasks.append(&mut writes),
            (None, _) => writes.clear(),
            (Some(_), _) => {}
        }
        tasks.retain(|_| plan.queue.is_some());
        Self { writes, tasks }
    }

    /// Forgets those that the database has.
    pub async fn keep_missing(&mut self, database: &Database, plan: &Plan) -> Result<()> {
        if let Some(sql) = &plan.events.writes
            && !self.writes.is_empty()
        {
            let found = ids(database, sql).await;
            let (_, found) = found.context("the query `writes` under [events] failed")?;
            self.writes.retain(|id| !found.contains(id.as_str()));
        }
        let Some(queue) = plan.queue.as_ref().filter(|_| !self.tasks.is_empty()) else {
            return Ok(());
        };
        if let Some(sql) = &queue.executions {
            let found = ids(database, sql).await;
            let (_, found) = found.context("the query `executions` under [queue] failed")?;
            self.tasks.retain(|id| !found.contains(id.as_str()));
        } else if let Some(sql) = &queue.tasks {
            let table = TaskTable::read(database, sql).await?;
            self.tasks.retain(|id| table.is_unfinished(id));
        }
        Ok(())
    }

    pub fn ids(&self) -> Vec<String> {
        let ids = self.writes.iter().chain(&self.tasks);
        ids.sorted().dedup().cloned().collect()
    }
}

/// The number of rows, and the ids among them.
pub(super) async fn ids(database: &Database, sql: &str) -> Result<(u64, HashSet<Box<str>>)> {
    database
        .fold(sql, |(rows, ids): &mut (u64, HashSet<_>), row| {
            *rows += 1;
            ids.extend(row.try_get(task_column(row)).ok().flatten().map(Into::into))
        })
        .await
}
