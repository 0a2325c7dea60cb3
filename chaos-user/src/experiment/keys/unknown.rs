//! What to say of a key that its table does not have.

use super::{TOP, header, of, tables};
use crate::experiment::input::{Problem, nearest, one_of, quoted};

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
    let homes: Vec<_> = tables()
        .filter(|name| !name.contains('.') && of(name).any(|own| own == key))
        .map(|name| match name {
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
