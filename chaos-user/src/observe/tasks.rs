//! Reads the answer of `[queue] tasks`, and what changed between two of them.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use tokio_postgres::SimpleQueryRow;

use super::Database;
use crate::history::{Event, TaskChange, TaskCounts, TaskState};

/// The words by which queues call each state.
const PENDING: &str =
    "pending queued todo waiting ready created new retry scheduled available enqueued";
const RUNNING: &str =
    "running doing active picked claimed processing executing started in_progress";
const DONE: &str = "done completed complete succeeded success successful finished";
const FAILED: &str = "failed error dead cancelled canceled aborted discarded";

#[derive(Default)]
pub struct TaskTable {
    rows: HashMap<Box<str>, Row>,
    mistake: Option<anyhow::Error>,
}

#[derive(PartialEq)]
struct Row {
    state: TaskState,
    owner: Option<Box<str>>,
    attempts: Option<u32>,
}

impl Row {
    fn bare(state: TaskState) -> Self {
        Self {
            state,
            owner: None,
            attempts: None,
        }
    }

    fn change(&self, task: &str) -> TaskChange {
        TaskChange {
            task: task.into(),
            state: self.state,
            owner: self.owner.as_deref().map(Into::into),
            attempts: self.attempts,
        }
    }
}

impl TaskTable {
    pub async fn read(database: &Database, sql: &str) -> Result<Self> {
        let add = |table: &mut Self, row: &SimpleQueryRow| {
            if table.mistake.is_none() {
                table.mistake = table.add(row).err();
            }
        };
        let table = database.fold(sql, add).await;
        let table = table.and_then(|mut table| table.mistake.take().map_or(Ok(table), Err));
        table.context("the query `tasks` under [queue] failed")
    }

    pub fn is_pending(&self, task: &str) -> bool {
        (self.rows.get(task)).is_some_and(|row| row.state == TaskState::Pending)
    }

    pub fn is_unfinished(&self, task: &str) -> bool {
        self.rows.get(task).is_some_and(|it| !is_finished(it.state))
    }

    /// The history's record of this sample, given the one before.
    pub fn since(&self, before: Option<&Self>, asked: f64) -> Event {
        let (mut counts, mut finished, mut changes) = (TaskCounts::default(), 0, Vec::new());
        for (id, row) in &self.rows {
            *match row.state {
                TaskState::Pending => &mut counts.pending,
                TaskState::Running => &mut counts.running,
                TaskState::Done | TaskState::Gone => &mut counts.done,
                TaskState::Failed => &mut counts.failed,
            } += 1;
            let old = before.and_then(|before| before.rows.get(id));
            let has_changed = match (before, old) {
                (None, _) => row.state == TaskState::Running,
                (_, None) => row.state != TaskState::Pending,
                (_, Some(old)) => old != row,
            };
            if has_changed {
                let was_finished = old.is_some_and(|old| is_finished(old.state));
                finished += u64::from(is_finished(row.state) && !was_finished);
                changes.push(row.change(id));
            }
        }
        for (id, old) in before.iter().flat_map(|before| &before.rows) {
            if !is_finished(old.state) && !self.rows.contains_key(id) {
                finished += 1;
                changes.push(Row::bare(TaskState::Gone).change(id));
            }
        }
        changes.sort_unstable_by(|a, b| (a.task.len(), &a.task).cmp(&(b.task.len(), &b.task)));
        Event::Tasks {
            counts,
            finished,
            changes,
            asked: Some(asked),
        }
    }

    /// Columns go by their names, or else by their places.
    fn add(&mut self, row: &SimpleQueryRow) -> Result<()> {
        const NAMES: [&str; 4] = ["id", "state", "owner", "attempts"];
        let columns = row.columns();
        let [id, state, owner, attempts] = [0, 1, 2, 3].map(|place| {
            let named = columns.iter().position(|it| it.name() == NAMES[place]);
            let is_free = || (columns.get(place)).is_some_and(|it| !NAMES.contains(&it.name()));
            row.get(named.or_else(|| is_free().then_some(place))?)
        });
        let (Some(id), Some(state)) = (id, state) else {
            bail!("each row needs an `id` and a `state`, and neither may be null");
        };
        let row = Row {
            state: state_called(state)?,
            owner: owner.map(Into::into),
            attempts: attempts.and_then(|count| count.parse().ok()),
        };
        self.rows.insert(id.into(), row);
        Ok(())
    }
}

fn is_finished(state: TaskState) -> bool {
    !matches!(state, TaskState::Pending | TaskState::Running)
}

fn state_called(word: &str) -> Result<TaskState> {
    let states = [
        (TaskState::Pending, PENDING),
        (TaskState::Running, RUNNING),
        (TaskState::Done, DONE),
        (TaskState::Failed, FAILED),
    ];
    let is_word = |known: &str| known.eq_ignore_ascii_case(word);
    let found = states
        .iter()
        .find(|(_, words)| words.split(' ').any(is_word));
    found.map(|&(state, _)| state).with_context(|| format!("it gave the state {word:?}; turn that into pending, running, done or failed with a CASE"))
}

#[cfg(test)]
mod tests {
    use super::TaskState::*;
    use super::*;

    fn table(rows: &[(&str, TaskState)]) -> TaskTable {
        let rows = rows.iter().map(|&(id, it)| (id.into(), Row::bare(it)));
        TaskTable {
            rows: rows.collect(),
            mistake: None,
        }
    }

    fn changes_in(event: Event) -> (u64, Vec<(String, TaskState)>) {
        let Event::Tasks {
            finished, changes, ..
        } = event
        else {
            panic!("{event:?}")
        };
        let changes = changes.into_iter().map(|it| (it.task, it.state));
        (finished, changes.collect())
    }

    #[test]
    fn only_changes_are_told_and_a_deleted_row_has_finished() {
        let first = table(&[("1", Done), ("2", Running), ("3", Pending), ("4", Pending)]);
        let changes = vec![("2".into(), Running)];
        assert_eq!(changes_in(first.since(None, 0.0)), (0, changes));
        let next = table(&[("3", Done), ("4", Pending), ("5", Pending)]);
        let changes = vec![("2".into(), Gone), ("3".into(), Done)];
        assert_eq!(changes_in(next.since(Some(&first), 1.0)), (2, changes));
    }
}
