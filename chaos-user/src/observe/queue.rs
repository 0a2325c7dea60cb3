//! Samples the queries of `[queue]`.

use std::time::Duration;

use anyhow::{Context, Result};
use itertools::Itertools;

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
    executed_but_pending: Option<Vec<String>>,
}

impl QueueWatcher {
    pub fn new(database: Database, queue: Queue) -> Self {
        Self {
            database,
            queue,
            tasks: None,
            owners: None,
            executed: None,
            executed_but_pending: None,
        }
    }

    async fn read(&mut self, origin: Duration, events: &mut Vec<Event>) -> Result<()> {
        // Before the tasks, so that one which runs for the first time meanwhile is not among them.
        // An error here is no doubt, since the count that is judged is taken at the end.
        let executions = match &self.queue.executions {
            Some(sql) => ids(&self.database, sql).await.ok(),
            None => None,
        };
        if let Some((total, _)) = executions
            && self.executed.replace(total) != Some(total)
        {
            events.push(Event::Executed { total });
        }
        if let Some(sql) = &self.queue.tasks {
            let asked = (now() - origin).as_secs_f64();
            let table = TaskTable::read(&self.database, sql).await?;
            events.push(table.since(self.tasks.as_ref(), asked));
            if let Some((_, executed)) = executions {
                let pending = executed.into_iter().filter(|id| table.is_pending(id));
                let tasks: Vec<String> = pending.sorted().map_into().collect();
                if self.executed_but_pending.replace(tasks.clone()).as_ref() != Some(&tasks) {
                    events.push(Event::ExecutedButPending { tasks });
                }
            }
            self.tasks = Some(table);
        }
        // After the tasks, so that a new owner is registered by the time that it is asked for.
        if let Some(sql) = &self.queue.live_owners {
            let owners = live_owners(&self.database, sql).await?;
            if self.owners.as_ref() != Some(&owners) {
                self.owners = Some(owners.clone());
                events.push(Event::LiveOwners { owners });
            }
        }
        Ok(())
    }
}

impl Watcher for QueueWatcher {
    /// Agents may yet make the tables, or a lock may be in the way, so only the last must succeed.
    async fn sample(&mut self, origin: Duration, is_last: bool) -> Vec<Event> {
        let mut events = Vec::new();
        if let Err(error) = self.read(origin, &mut events).await
            && is_last
        {
            let text = format!("{error:#}");
            events.push(Event::Doubt { text });
        }
        events
    }
}

pub async fn live_owners(database: &Database, sql: &str) -> Result<Vec<String>> {
    let rows = database.rows(sql, usize::MAX).await;
    let rows = rows.context("the query `live_owners` under [queue] failed")?;
    let owners = (rows.sample.into_iter()).filter_map(|row| row.into_iter().next()?);
    Ok(owners.sorted().collect())
}
