//! The map, for people and for their tools.

mod grid;
mod html;
mod junit;
mod terminal;

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;
use serde_json::Value;

pub use self::terminal::summary;
use super::map::{Cause, Cell, FILE_NAME, Map};
use crate::history::{Verdict, counted};
use crate::report::{printable, shortened};
use crate::sandbox::Invoker;

pub const REPROS: &str = "repro";
const PAGE: &str = "map.html";

pub fn write_all(map: &Map, out: &Path, invoker: &Invoker) -> Result<()> {
    // `--resume` must find a whole map, whenever pgchaos was killed.
    let draft = out.join("map.json.new");
    let json = serde_json::to_string_pretty(map)? + "\n";
    write(&draft, &json, invoker)?;
    std::fs::rename(&draft, out.join(FILE_NAME)).context("cannot write the map")?;
    write(&out.join("junit.xml"), &junit::render(map)?, invoker)?;
    write(&out.join(PAGE), &html::render(map)?, invoker)
}

pub fn write(path: &Path, text: &str, invoker: &Invoker) -> Result<()> {
    (invoker.create(path)?.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Those of the map that is about to be replaced. Other files are the user's.
pub fn remove_repros(out: &Path) {
    let folder = out.join(REPROS);
    let earlier = Map::read(&out.join(FILE_NAME)).unwrap_or_default();
    for cell in earlier.cells.iter().filter(|_| !folder.is_symlink()) {
        let _most_have_none = std::fs::remove_file(folder.join(format!("{}.toml", cell.name())));
    }
}

pub fn brief(statement: &str, most_characters: usize) -> String {
    printable(&shortened(statement, most_characters))
}

/// Its findings, or else its verdict.
pub fn outcome(cell: &Cell) -> String {
    match cell.verdict {
        Verdict::Failed => printable(&cell.finding_kinds().join(", ")),
        verdict => verdict.name().into(),
    }
}

/// Of a finding of the comparison: the first rows that differ, and the line that would accept them.
fn differences(map: &Map, cause: &Cause) -> Vec<String> {
    const MOST_ROWS: usize = 3;
    let finding = map.cells[cause.cells[0]].finding(&cause.finding);
    let evidence = &finding.unwrap_or(&Value::Null)["evidence"];
    let rows = evidence["rows"].as_array().into_iter().flatten();
    let rows = rows.filter_map(|it| {
        let [row, found, expected] = ["row", "found", "expected"].map(|key| it[key].as_str());
        Some(format!(
            "{}: {}; without a fault, {}",
            row?, found?, expected?
        ))
    });
    let ignore = evidence["ignore"].as_str();
    let ignore = ignore.map(|line| format!("to accept it, under [compare]: {line}"));
    // Masked rows often look alike.
    rows.unique().take(MOST_ROWS).chain(ignore).collect()
}

/// Such as `3 causes in 5 of 14 cells`.
fn headline(map: &Map) -> String {
    let cells = counted(map.cells.len() as u64, "cell");
    let failed = map.cells.iter().filter(|it| it.verdict == Verdict::Failed);
    let known = match map.causes.iter().filter(|cause| cause.is_known).count() {
        0 => String::new(),
        known => format!(", {known} of them in the baseline"),
    };
    match map.causes.len() as u64 {
        0 => format!("no finding in {cells}"),
        causes => format!(
            "{} in {} of {cells}{known}",
            counted(causes, "cause"),
            failed.count()
        ),
    }
}

/// Whatever keeps the map from being the whole truth.
fn caveats(map: &Map) -> Vec<String> {
    let mut all = [&map.errors[..], &map.doubts, &map.notes].concat();
    if !map.left.is_empty() {
        let left = counted(map.left.len() as u64, "cell");
        all.push(format!("{left} left to run; go on with --resume"));
    }
    all
}
