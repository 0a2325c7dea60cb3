//! Looks in a database's catalogue for a queue.

use anyhow::Result;

use super::Database;
use crate::experiment::Preset;

const WORDS_FOR_WORK: [&str; 6] = ["job", "task", "queue", "work", "outbox", "message"];
const COLUMNS_OF_STATE: [&str; 2] = ["state", "status"];
const COLUMNS_OF_CLAIMS: [&str; 7] = [
    "locked_", "claimed_", "lease", "attempt", "retry", "worker", "run_at",
];
const MOST_LIKELY_TABLES: usize = 10;

#[derive(Default)]
pub struct Survey {
    pub queues: Vec<Installation>,
    /// Tables that may hold the tasks of a queue without a preset, the likeliest first.
    pub likely: Vec<Table>,
}

pub struct Installation {
    pub preset: &'static Preset,
    /// `None` where the preset finds it unaided.
    pub schema: Option<String>,
}

pub struct Table {
    pub schema: String,
    pub name: String,
    pub columns: Vec<String>,
    is_on_search_path: bool,
}

impl Survey {
    pub async fn of(database: &Database) -> Result<Self> {
        let mut tables = tables(database).await?;
        let queues = tables.iter().filter_map(Table::installation).collect();
        tables.retain(|table| table.signs_of_a_queue() > 1);
        tables.sort_by_key(|table| std::cmp::Reverse(table.signs_of_a_queue()));
        tables.truncate(MOST_LIKELY_TABLES);
        Ok(Self {
            queues,
            likely: tables,
        })
    }

    /// Among several, only the user knows which one the agents work on.
    pub fn only_queue(&self) -> Option<&Installation> {
        self.queues.first().filter(|_| self.queues.len() == 1)
    }
}

async fn tables(database: &Database) -> Result<Vec<Table>> {
    let rows = database
        .rows(include_str!("survey.sql"), usize::MAX)
        .await?;
    let text = |row: &[Option<String>], column: usize| row[column].clone().unwrap_or_default();
    let by_table = rows.sample.chunk_by(|one, next| one[..2] == next[..2]);
    let tables = by_table.map(|columns| Table {
        schema: text(&columns[0], 0),
        name: text(&columns[0], 1),
        is_on_search_path: text(&columns[0], 2) == "t",
        columns: columns.iter().map(|row| text(row, 3)).collect(),
    });
    Ok(tables.collect())
}

impl Table {
    fn installation(&self) -> Option<Installation> {
        let preset = Preset::all().iter().find(|preset| {
            preset.table == self.name && preset.columns.iter().all(|it| self.columns.contains(it))
        })?;
        let is_in_usual_place = match &preset.schema {
            Some(usual) => *usual == self.schema,
            None => self.is_on_search_path,
        };
        let schema = (!is_in_usual_place).then(|| self.schema.clone());
        Some(Installation { preset, schema })
    }

    fn signs_of_a_queue(&self) -> usize {
        let has = |name: &str, words: &[&str]| {
            let name = name.to_lowercase();
            words.iter().any(|word| name.contains(word))
        };
        let has_column = |words| self.columns.iter().any(|column| has(column, words));
        usize::from(has(&self.name, &WORDS_FOR_WORK))
            + usize::from(has_column(&COLUMNS_OF_STATE))
            + usize::from(has_column(&COLUMNS_OF_CLAIMS))
    }
}
