//! Which keys each table has, and what to say of one that it has not.

use super::{Problem, nearest, one_of, quoted};

/// The keys above the first table.
pub const TOP: &str = "";
pub const SELECTORS: [&str; 6] = ["cgroup", "pid", "process", "unit", "container", "command"];

const TABLES: [(&str, &str); 11] = [
    (
        TOP,
        "format name hypothesis duration baseline settle seed show_literals end_early folder \
         postgres services target fault health abort rollback queue events expect",
    ),
    ("postgres", "dsn port setup"),
    (
        "target",
        "cgroup pid process unit container command count share restart folder",
    ),
    (
        "fault",
        "kind at for every hold times skip probability connections service when sql statement \
         min_rows after_bytes direction delay jitter rate percent sqlstate status message \
         signal listener cpu limit run undo",
    ),
    ("health", "command http sql interval timeout"),
    ("abort", "condition window"),
    ("rollback", "command"),
    (
        "queue",
        "preset schema tasks executions live_owners delivery lease longest_task expire_leases",
    ),
    (
        "events",
        "file regex writes task_claimed task_started task_executed task_completed task_failed \
         write_committed connected connection_lost timeout reconnecting",
    ),
    (
        "expect",
        "recover_within recover_within_attempts storm_rate hung_after locks_freed_within \
         transactions_end_within no_rows no_logs allow",
    ),
    ("postgres.setup", "command"),
];

/// Words that people reach for, and the key that they mean.
const SYNONYMS: [(&str, &str); 13] = [
    ("type action", "kind"),
    ("service", "services"),
    ("trigger", "when"),
    ("description", "hypothesis"),
    ("url database_url host user password dbname database", "dsn"),
    ("interval period", "every"),
    ("duration", "for"),
    ("replicas agents workers", "count"),
    ("cmd args", "command"),
    ("owners workers", "live_owners"),
    ("attempts max_attempts", "recover_within_attempts"),
    ("log_patterns logs", "no_logs"),
    ("pattern patterns", "regex"),
];

pub fn tables() -> impl Iterator<Item = &'static str> {
    TABLES.iter().map(|&(name, _)| name)
}

pub fn of(table: &str) -> impl Iterator<Item = &'static str> + Clone {
    let found = TABLES.iter().find(|(name, _)| *name == table);
    found.map_or("", |(_, keys)| keys).split_whitespace()
}

pub fn is_key(word: &str) -> bool {
    tables().flat_map(of).any(|key| key == word)
}

pub fn has_flag(key: &str) -> bool {
    let others = ["dsn", "port", "seed", "duration", "baseline", "settle"];
    let mut flags = of("fault").chain(of("target")).chain(others);
    !["kind", "command", "folder"].contains(&key) && flags.any(|flag| flag == key)
}

pub fn header(table: &str) -> String {
    match table {
        TOP => "the top of the file".into(),
        "fault" => "[[fault]]".into(),
        _ => format!("[{table}]"),
    }
}

/// Why `key` is wrong in `table`, and the key of that table that was probably meant.
pub fn unknown(table: &str, key: &str) -> (Problem, Option<&'static str>) {
    let preposition = if table == TOP { "at" } else { "in" };
    let problem = Problem::new(format!(
        "unknown key {} {preposition} {}",
        quoted(key),
        header(table)
    ));
    let synonym = SYNONYMS.iter().find_map(|(words, meant)| {
        let fits = words.split(' ').any(|word| word == key) && of(table).any(|own| own == *meant);
        fits.then_some(*meant)
    });
    let homes: Vec<_> = TABLES
        .iter()
        .filter(|(name, _)| !name.contains('.') && of(name).any(|own| own == key))
        .map(|(name, _)| match *name {
            TOP => "at the top of the file, above the first table".to_owned(),
            name => format!("in {}", header(name)),
        })
        .collect();
    let homes = homes.join(" or ");
    let meant = synonym.or_else(|| nearest(key, of(table)).filter(|_| homes.is_empty()));
    let help = match (meant, homes.is_empty()) {
        (Some(meant), true) => format!("did you mean `{meant}`?"),
        (Some(meant), false) => format!("did you mean `{meant}`? `{key}` belongs {homes}"),
        (None, false) => format!("`{key}` belongs {homes}"),
        (None, true) => format!("the keys here are {}", one_of(of(table))),
    };
    (problem.help(help), meant)
}
