//! How values are written in a file that people will read and commit.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use toml::{Table, Value};

use crate::experiment::scrub;

/// Only where a password stands as one: a short one may also be a word of the SQL.
pub fn mask_passwords(value: &mut Value) {
    match value {
        Value::String(text) => *text = scrub(text, &[]).into_owned(),
        Value::Table(table) => table.iter_mut().for_each(|(_, it)| mask_passwords(it)),
        Value::Array(words) => {
            let mut follows_option = false;
            for word in words {
                let is_option = word.as_str() == Some("--password");
                if std::mem::replace(&mut follows_option, is_option) {
                    *word = "***".into();
                }
                mask_passwords(word);
            }
        }
        _ => {}
    }
}

/// These keys first, and then the rest by the alphabet.
pub fn in_order(mut table: Table, first: &[&str]) -> String {
    let entries = first.iter().filter_map(|&key| table.remove_entry(key));
    let lines = entries.map(|entry| Table::from_iter([entry]).to_string());
    lines.collect::<String>() + &table.to_string()
}

pub fn span(time: Duration) -> Value {
    match time.as_millis() {
        whole if whole % 1000 == 0 => format!("{}s", whole / 1000).into(),
        millis => format!("{millis}ms").into(),
    }
}

/// Relative within one Git work tree, so that the file can be committed; else absolute, so that
/// it can be moved.
pub fn portable_path(from: &Path, to: &Path) -> PathBuf {
    let (Ok(from), Ok(to)) = (from.canonicalize(), to.canonicalize()) else {
        return to.to_owned();
    };
    let Some(shared) = from.ancestors().find(|folder| to.starts_with(folder)) else {
        return to;
    };
    if !shared.ancestors().any(|it| it.join(".git").exists()) {
        return to;
    }
    let depth = shared.components().count();
    let up = from.components().skip(depth).map(|_| Component::ParentDir);
    let portable_path: PathBuf = up.chain(to.components().skip(depth)).collect();
    if portable_path.as_os_str().is_empty() {
        ".".into()
    } else {
        portable_path
    }
}
