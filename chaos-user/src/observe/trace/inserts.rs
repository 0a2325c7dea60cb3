//! How many rows one request of a load can insert. That bounds what a failed request can explain.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;

use regex_lite::Regex;

use crate::history::Sighting;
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

/// By the table's bare name. Requests that overlap count each other's rows, which errs towards an
/// excuse. A table has no bound if it gets rows outside any request, or rows that no reply counts.
pub fn inserts_a_request(
    log: &StatementLog,
    statements: &[Sighting],
    requests: &[Range<Duration>],
) -> BTreeMap<String, u64> {
    let began = requests.iter().map(|it| it.start).min().unwrap_or_default();
    let bare = |table: String| table.rsplit('.').next().unwrap_or("").to_lowercase();
    let tables = statements.iter().map(|it| written_tables(&it.text));
    let tables = Vec::from_iter(tables.map(|it| Vec::from_iter(it.map(bare))));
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
