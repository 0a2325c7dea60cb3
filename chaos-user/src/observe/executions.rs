//! Reads the answer of `[queue] executions`.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow};
use tokio_postgres::SimpleQueryRow;

use super::Database;
use crate::history::{Event, Phase, Repeated};

/// The column that names the task in `executions` and `writes`: `task_id`, or else the first.
pub(super) fn task_column(row: &SimpleQueryRow) -> usize {
    let mut columns = row.columns().iter();
    columns.position(|it| it.name() == "task_id").unwrap_or(0)
}

pub async fn count_executions(database: &Database, sql: &str, phase: Phase) -> Result<Event> {
    const FAILED: &str = "the query `executions` under [queue] failed";
    // Counted here and not in a wrapping query, so that the user's text is sent as it is.
    let tally = database.fold(sql, Tally::add_row).await.context(FAILED)?;
    if tally.lacks_column {
        return Err(anyhow!("it has no column; its first must name the task").context(FAILED));
    }
    Ok(tally.summary(phase))
}

#[derive(Default)]
struct Tally {
    executions: HashMap<Box<str>, u64>,
    nulls: u64,
    /// The first column's name, where it was chosen from several by its place alone.
    guessed: Option<String>,
    lacks_column: bool,
}

impl Tally {
    fn add_row(&mut self, row: &SimpleQueryRow) {
        let column = task_column(row);
        let Ok(task) = row.try_get(column) else {
            return self.lacks_column = true;
        };
        let name = row.columns()[column].name();
        if row.len() > 1 && name != "task_id" {
            self.guessed.get_or_insert_with(|| name.into());
        }
        self.add(task);
    }

    fn add(&mut self, task: Option<&str>) {
        match task {
            Some(task) => *self.executions.entry(task.into()).or_default() += 1,
            None => self.nulls += 1,
        }
    }

    /// The most repeated come first, and among equals task 9 comes before task 10.
    fn summary(self, phase: Phase) -> Event {
        let total = self.executions.values().sum();
        let over_once = (self.executions.into_iter()).filter(|(_, executions)| *executions > 1);
        let mut repeated: Vec<_> = over_once
            .map(|(task, executions)| Repeated {
                task: task.into(),
                executions,
            })
            .collect();
        repeated.sort_by(|a, b| {
            (b.executions, a.task.len(), &a.task).cmp(&(a.executions, b.task.len(), &b.task))
        });
        Event::Executions {
            phase,
            total,
            repeated,
            nulls: self.nulls,
            column: self.guessed,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn repeats_are_ranked_and_null_is_no_task() {
        let mut tally = Tally::default();
        for task in ["10", "9", "once", "x", "10", "x", "9", "x"] {
            tally.add(Some(task));
            tally.add(None);
        }
        let repeated = [("x", 3), ("9", 2), ("10", 2)]
            .map(|(task, executions)| json!({ "task": task, "executions": executions }));
        let summary = json!(tally.summary(Phase::After));
        assert_eq!([&summary["total"], &summary["nulls"]], [8, 8]);
        assert_eq!(summary["repeated"], json!(repeated));
    }
}
