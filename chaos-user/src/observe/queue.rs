//! Samples the queries of `[queue]`.

use std::time::Duration;

use anyhow::{Context, Result};

use super::observer::Watcher;
use super::writes::ids;
use super::{Database, TaskTable};
use crate::experiment::Queue;
use crate::history::Event;
use crate::kernel::now;

pub struct QueueWatcher {
    database: Database,
    queue: Queue,
    tasks: Option<TaskTable>,
    owners: Option<Vec<String>>,
    executed: Option<u64>,
}

impl QueueWatcher {
    pub fn new(database: Database, queue: Queue) -> Self {
        Self {
            database,
            queue,
            tasks: None,
            owners: None,
            executed: None,
        }
    }

    async fn read(
        &mut self,
        origin: Duration,
        is_last: bool,
        events: &mut Vec<Event>,
    ) -> Result<()> {
        if let Some(sql) = &self.queue.tasks {
            // Before the tasks, so that one which runs for the first time meanwhile is not among them.
            let executed = match self.queue.executions.as_ref().filter(|_| is_last) {
                Some(sql) => Some(
                    ids(&self.database, sql)
                        .await
                        .context("the query `executions` under [queue] failed")?,
                ),
                None => None,
            };
            let asked = (now() - origin).as_secs_f64();
            let tasks = TaskTable::read(&self.database, sql).await?;
            events.push(tasks.since(self.tasks.as_ref(), asked));
            events.extend(executed.map(|executed| {
                let pending = executed.iter().filter(|id| tasks.is_pending(id));
                Event::ExecutedButPending {
                    tasks: pending.map(ToString::to_string).collect(),
                }
            }));
            self.tasks = Some(tasks);
        }
        // After the tasks, so that a new owner is registered by the time that it is asked for.
        if let Some(sql) = &self.queue.live_owners {
            let owners = live_owners(&self.database, sql).await?;
            if self.owners.as_ref() != Some(&owners) {
                self.owners = Some(owners.clone());
                events.push(Event::LiveOwners { owners });
            }
        }
        // This is only for the pace of the work. The count that is judged is taken at the end.
        if let Some(sql) = &self.queue.executions
            && let Ok(rows) = self.database.rows(sql, 0).await
            && self.executed.replace(rows.count) != Some(rows.count)
        {
            events.push(Event::Executed { total: rows.count });
        }
        Ok(())
    }
}

impl Watcher for QueueWatcher {
    /// Agents may yet make the tables, or a lock may be in the way, so only the last must succeed.
    async fn sample(&mut self, origin: Duration, is_last: bool) -> Vec<Event> {
        let mut events = Vec::new();
        if let Err(error) = self.read(origin, is_last, &mut events).await
            && is_last
        {
            events.push(Event::Doubt {
                text: format!("{error:#}"),
            });
        }
        events
    }
}

pub async fn live_owners(database: &Database, sql: &str) -> Result<Vec<String>> {
    let rows = database
        .rows(sql, usize::MAX)
        .await
        .context("the query `live_owners` under [queue] failed")?;
    let mut owners: Vec<_> = rows
        .sample
        .into_iter()
        .filter_map(|row| row.into_iter().next()?)
        .collect();
    owners.sort_unstable();
    Ok(owners)
}
