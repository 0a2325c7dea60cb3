//! How many rows a server inserts and deletes. That bounds what a failed request can explain.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;

use regex_lite::Regex;

use crate::history::{RowCounts, Sighting, bare_name};
use crate::kernel::StatementLog;

static TABLE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?:^|[()] ?)(?:insert into|update|delete from|merge into|copy|truncate(?: table)?) (?:only )?((?:[\w$.]|"[^"]+")+)"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// The tables that a statement writes, as it spells them but for the quotes.
pub fn written_tables(text: &str) -> impl Iterator<Item = String> {
    TABLE
        .captures_iter(text)
        .map(|name| name[1].replace('"', ""))
}

pub fn row_counts(
    log: &StatementLog,
    statements: &[Sighting],
    requests: &[Range<Duration>],
) -> RowCounts {
    let tables = statements.iter().map(|it| written_tables(&it.text));
    let tables = Vec::from_iter(tables.map(|it| Vec::from_iter(it.map(|it| bare_name(&it)))));
    let mut counts = RowCounts {
        inserts_a_request: inserts_a_request(log, statements, &tables, requests),
        ..RowCounts::default()
    };
    let committed = log.transactions.iter().filter(|it| it.is_committed);
    let sent = committed.flat_map(|it| &it.statements);
    for (place, rows) in sent.filter_map(|it| it.statement.zip(it.rows)) {
        let text = &statements[place].text;
        counts.deleted += if text.contains("delete from ") {
            rows
        } else {
            0
        };
        for table in tables[place]
            .iter()
            .filter(|_| text.contains("insert into "))
        {
            *counts.inserted.entry(table.clone()).or_default() += rows;
        }
    }
    counts
}

/// Requests that overlap count each other's rows, which errs towards an
/// excuse. A table has no bound if it gets rows outside any request, or rows that no reply counts.
fn inserts_a_request(
    log: &StatementLog,
    statements: &[Sighting],
    tables: &[Vec<String>],
    requests: &[Range<Duration>],
) -> BTreeMap<String, u64> {
    let began = requests.iter().map(|it| it.start).min().unwrap_or_default();
    // `None` for rows that were not counted.
    let mut inserts: HashMap<&str, Vec<(Duration, Option<u64>)>> = HashMap::new();
    let sent = log.transactions.iter().flat_map(|it| &it.statements);
    for (logged, place) in sent.filter_map(|it| Some((it, it.statement?))) {
        let text = &statements[place].text;
        if logged.sent >= began && !text.starts_with("update ") && !text.starts_with("delete ") {
            let rows = logged.rows.unwrap_or(0);
            let rows = Some(rows).filter(|_| text.starts_with("insert into "));
            for table in &tables[place] {
                inserts.entry(table).or_default().push((logged.sent, rows));
            }
        }
    }
    let bounds = inserts.into_iter().filter_map(|(table, mut inserts)| {
        inserts.sort();
        let (mut is_within, mut most) = (vec![false; inserts.len()], 0);
        for request in requests {
            let [from, to] = [request.start, request.end];
            let [from, to] = [from, to].map(|at| inserts.partition_point(|it| it.0 < at));
            let rows: Option<u64> = inserts[from..to].iter().map(|it| it.1).sum();
            most = most.max(rows?);
            is_within[from..to].fill(true);
        }
        (most > 0 && !is_within.contains(&false)).then(|| (table.to_owned(), most))
    });
    bounds.filter(|_| !log.is_full).collect()
}
