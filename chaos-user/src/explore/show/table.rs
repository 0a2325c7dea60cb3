//! The grid in the terminal, fitted to its width.

use console::{Alignment, measure_text_width, pad_str, style};
use itertools::Itertools;

use super::fitted;
use super::grid::{Grid, Row, Spot};
use crate::experiment::When;
use crate::history::{Verdict, counted};

/// With less room beside the marks, each statement gets a line of its own above them.
const LEAST_ROOM: usize = 28;
const MOST_ROOM: usize = 60;
const INDENT: usize = 4;
/// A longer grid leaves out the rows that held.
const MOST_ROWS: usize = 40;

struct Column {
    /// Among a row's spots.
    index: usize,
    when: When,
    kind: &'static str,
    width: usize,
}

pub fn table(grid: &Grid, has_occurrences: bool, width: usize) -> Vec<String> {
    let is_short = grid.rows.len() <= MOST_ROWS;
    let is_shown = |row: &Row| is_short || !row.has_held;
    let mut rows = Vec::new();
    for (index, row) in grid.rows.iter().enumerate().filter(|(_, it)| is_shown(it)) {
        let lead = match row.continues && is_shown(&grid.rows[index - 1]) {
            true => "+ ",
            false if row.is_recovery => "↳ ",
            false => "",
        };
        rows.push((format!("{lead}{}", row.text), row));
    }

    let mut lines = Vec::new();
    if !rows.is_empty() {
        for band in bands(columns(&rows), width - INDENT) {
            lines.extend(draw(&band, &rows, width));
            lines.push(String::new());
        }
        lines.extend(key(has_occurrences, width));
    }
    if rows.len() < grid.rows.len() {
        let held = counted((grid.rows.len() - rows.len()) as u64, "row");
        lines.push(format!("Not shown: {held} that held."));
    }
    lines.extend((!lines.is_empty()).then(String::new));
    lines
}

fn columns(rows: &[(String, &Row)]) -> Vec<Column> {
    let spots = rows[0].1.spots.iter().enumerate();
    let columns = spots.map(|(index, spot)| {
        let marks = rows.iter().map(|(_, row)| row.spots[index].mark());
        let marks = marks.map(|mark| measure_text_width(&mark));
        Column {
            index,
            when: spot.when,
            kind: spot.kind.name(),
            width: marks.fold(spot.kind.name().len(), usize::max) + 1,
        }
    });
    let mut columns = columns.collect_vec();
    for moment in columns.chunk_by_mut(|one, other| one.when == other.when) {
        let title = title(moment[0].when).map(str::len).into_iter().max();
        let own: usize = moment.iter().map(|it| it.width).sum();
        let missing = (title.unwrap_or_default() + 1).saturating_sub(own);
        moment[moment.len() - 1].width += missing + 1;
    }
    columns
}

/// On two lines, since a moment's name is wider than its one column.
fn title(when: When) -> [&'static str; 2] {
    let name = when.name();
    name.split_once('-').unwrap_or(("", name)).into()
}

/// Columns that do not fit side by side go into further tables.
fn bands(columns: Vec<Column>, room: usize) -> Vec<Vec<Column>> {
    let (mut bands, mut used) = (vec![Vec::new()], 0);
    for column in columns {
        let titled = column.width.max(title(column.when)[1].len());
        if used > 0 && used + titled > room {
            bands.push(Vec::new());
            used = 0;
        }
        used += column.width;
        let last = bands.len() - 1;
        bands[last].push(column);
    }
    bands
}

fn draw(band: &[Column], rows: &[(String, &Row)], width: usize) -> Vec<String> {
    let room = width.saturating_sub(band.iter().map(|it| it.width).sum());
    let is_stacked = room < LEAST_ROOM;
    let room = if is_stacked {
        INDENT
    } else {
        room.min(MOST_ROOM)
    };
    let line = |label: &str, cells: String| {
        let label = pad_str(label, room, Alignment::Left, None);
        format!("{label}{cells}").trim_end().to_owned()
    };

    let titles = [0, 1].map(|half| {
        let moments = band.chunk_by(|one, other| one.when == other.when);
        let titles = moments.map(|moment| {
            let width: usize = moment.iter().map(|it| it.width).sum();
            format!("{:width$}", title(moment[0].when)[half])
        });
        line("", titles.collect())
    });
    let titles = titles.into_iter().filter(|it| !it.is_empty());
    let mut lines = Vec::from_iter(titles.map(|it| style(it).for_stderr().bold().to_string()));
    let kinds = band.iter().map(|it| format!("{:1$}", it.kind, it.width));
    lines.push(line("", kinds.collect()));

    for (label, row) in rows {
        let marks = band.iter().map(|it| mark(&row.spots[it.index], it.width));
        let marks: String = marks.collect();
        if marks.trim().is_empty() {
            continue;
        }
        match is_stacked {
            true => lines.extend([fitted(label, width), line("", marks)]),
            false => lines.push(line(&fitted(label, room - 2), marks)),
        }
    }
    lines
}

fn mark(spot: &Spot, width: usize) -> String {
    let mark = style(spot.mark()).for_stderr();
    let mark = match spot.cell.map(|cell| cell.verdict) {
        Some(Verdict::Held) => mark.green(),
        Some(Verdict::Failed) => mark.red().bold(),
        Some(_) => mark.yellow(),
        None => mark,
    };
    pad_str(&mark.to_string(), width, Alignment::Left, None).into_owned()
}

/// No entry is broken between two lines.
fn key(has_occurrences: bool, width: usize) -> Vec<String> {
    let own: &[&str] = match has_occurrences {
        true => &["×3 cut 3 times", "✗1 2/3 cause 1, in 2 of 3"],
        false => &["✗ failed, with its causes", "↳ only after a fault"],
    };
    let common = ["? inconclusive", "… not run", "+ same transaction"];
    let entries = ["✓ held"].iter().chain(own).chain(&common);
    let lines = entries.map(ToString::to_string).coalesce(|line, entry| {
        let longer = format!("{line}   {entry}");
        match measure_text_width(&longer) <= width {
            true => Ok(longer),
            false => Err((line, entry)),
        }
    });
    let lines = lines.map(|it| style(it).for_stderr().dim().to_string());
    lines.collect()
}
