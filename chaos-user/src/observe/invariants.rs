//! Reads a query of `[expect] no_rows`. A correct worker may be between two writes just then, so
//! only the rows that stay count.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio_postgres::SimpleQueryRow;

use super::database::{Database, values_of};
use crate::history::{Event, Phase};

const SAMPLE_ROWS: usize = 10;

/// One answer.
#[derive(Default)]
struct Answer {
    count: u64,
    identities: HashSet<u64>,
    has_ids: bool,
    /// The rows that each look before had too.
    stayed: u64,
    sample: Vec<Vec<Option<String>>>,
}

/// Looks until the rows have gone, or `patience` has.
pub async fn check_invariant(
    database: &Database,
    sql: &str,
    phase: Phase,
    patience: Duration,
) -> Result<Event> {
    let deadline = Instant::now() + patience;
    let (mut staying, mut first, mut has_shrunk, mut has_equal_rows) = (None, None, false, false);
    let mut count_before = 0;
    loop {
        let began = Instant::now();
        let add = |look: &mut Answer, row: &SimpleQueryRow| look.add(row, staying.as_ref());
        let failed = || format!("the query `{sql}` under [expect] failed");
        let look = database.fold(sql, add).await.with_context(failed)?;
        let first = *first.get_or_insert(look.count);
        has_shrunk |= look.count < std::mem::replace(&mut count_before, look.count);
        has_equal_rows |= !look.has_ids && look.identities.len() as u64 != look.count;
        // Without ids, a row that went looks like one that changed, or like an equal one that came.
        let is_unclear =
            look.count > 0 && !look.has_ids && (look.stayed == 0 || has_equal_rows && has_shrunk);
        if look.stayed == 0 && !is_unclear || began >= deadline {
            let rows = if is_unclear { 0 } else { look.stayed };
            return Ok(Event::Invariant {
                phase,
                sql: sql.into(),
                rows,
                sample: look.sample,
                passing: first.saturating_sub(rows),
                kept_changing: is_unclear,
            });
        }
        staying = Some(match staying {
            Some(earlier) => &earlier & &look.identities,
            None => look.identities,
        });
        // The moment between two tasks is short, so the looks are many; the server rests as long.
        tokio::time::sleep(began.elapsed()).await;
    }
}

impl Answer {
    fn add(&mut self, row: &SimpleQueryRow, staying: Option<&HashSet<u64>>) {
        let is_id = |column: &usize| {
            let name = row.columns()[*column].name();
            name == "id" || name.ends_with("_id") || name.ends_with("Id")
        };
        self.has_ids = (0..row.len()).any(|column| is_id(&column));
        let mut hasher = DefaultHasher::new();
        for column in (0..row.len()).filter(|column| !self.has_ids || is_id(column)) {
            row.get(column).hash(&mut hasher);
        }
        let identity = hasher.finish();
        self.count += 1;
        self.identities.insert(identity);
        if staying.is_none_or(|staying| staying.contains(&identity)) {
            self.stayed += 1;
            if self.sample.len() < SAMPLE_ROWS {
                self.sample.push(values_of(row));
            }
        }
    }
}
