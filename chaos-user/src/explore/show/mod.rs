//! The map, for people and for their tools.

mod account;
mod caveats;
mod github;
mod grid;
mod html;
mod junit;
mod repro;
mod table;
mod terminal;
#[cfg(test)]
mod tests;

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

pub use self::github::annotate_map;
pub use self::terminal::summary;
use super::map::{Cell, FILE_NAME, Map};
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
    write(&out.join("junit.xml"), &junit::render(map, out)?, invoker)?;
    write(&out.join(PAGE), &html::render(map, out)?, invoker)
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

/// In so many of a terminal's columns, where a character may take two.
pub fn fitted(text: &str, columns: usize) -> String {
    console::truncate_str(&brief(text, columns), columns, "…").into_owned()
}

/// Its findings, or else its verdict.
pub fn outcome(cell: &Cell) -> String {
    match cell.verdict {
        Verdict::Failed => printable(&cell.finding_kinds().join(", ")),
        verdict => verdict.name().into(),
    }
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
