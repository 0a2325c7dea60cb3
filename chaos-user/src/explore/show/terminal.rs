//! The map in the terminal.

use std::path::Path;

use console::style;

use super::grid::{Grid, Moment, Row};
use super::{PAGE, brief, caveats, differences, headline};
use crate::checks::some_of;
use crate::explore::map::{Cause, Map};
use crate::history::{Verdict, counted};
use crate::report::printable;

const WITHOUT_A_TERMINAL: usize = 130;
const STATEMENT_WIDTHS: (usize, usize) = (24, 60);
const MOST_OPEN_CELLS: usize = 5;

pub fn summary(map: &Map, out: &Path) -> String {
    let mut lines = table(&Grid::of(map), map.work.is_some());
    for (number, cause) in (1..).zip(&map.causes) {
        lines.extend(describe_cause(map, number, cause, out));
    }
    for cell in map.open_cells().take(MOST_OPEN_CELLS) {
        let (point, why) = (
            &cell.point,
            printable(cell.doubts.first().map_or("", String::as_str)),
        );
        let statement = brief(&point.statement, STATEMENT_WIDTHS.1);
        lines.push(format!("? {} at `{statement}`", point.fault()));
        lines.push(format!("    {}", brief(&why, 300)));
    }
    let verdict = map.verdict.unwrap_or(Verdict::Inconclusive);
    let word = style(verdict.name().to_uppercase()).for_stderr();
    let word = match verdict {
        Verdict::Held => word.green(),
        Verdict::Inconclusive => word.yellow(),
        _ => word.red(),
    };
    let (name, headline) = (printable(&map.name), headline(map));
    lines.push(format!(
        "{}  {name}: {headline} ({:.0} s)",
        word.bold(),
        map.seconds
    ));
    let caveats = caveats(map).into_iter();
    lines.extend(caveats.map(|text| format!("  {}", printable(&text))));
    if !map.noise.is_empty() {
        let names = map
            .noise
            .iter()
            .map(|it| it.split(": ").next().unwrap_or(it).to_owned());
        let names = printable(&some_of(names));
        lines.push(format!("  not compared, as noise: {names}"));
    }
    lines.push(format!("  map: {}", path(out, PAGE)));
    lines.join("\n")
}

fn table(grid: &Grid, has_occurrences: bool) -> Vec<String> {
    if grid.rows.is_empty() {
        return Vec::new();
    }
    let mut widths: Vec<Vec<usize>> = Vec::new();
    for Moment { when, kinds } in &grid.moments {
        let before: usize = widths.iter().map(Vec::len).sum();
        let own = kinds.iter().enumerate().map(|(place, kind)| {
            let marks = grid.rows.iter().map(|row| row.spots[before + place].mark());
            let marks = marks.map(|mark| mark.chars().count());
            marks.fold(kind.name().len(), usize::max) + 1
        });
        let mut own: Vec<_> = own.collect();
        let missing = (when.name().len() + 1).saturating_sub(own.iter().sum());
        own.last_mut().into_iter().for_each(|it| *it += missing + 1);
        widths.push(own);
    }
    let screen = console::Term::stderr().size_checked();
    let screen = screen.map_or(WITHOUT_A_TERMINAL, |(_, columns)| columns.into());
    let room = screen.saturating_sub(widths.iter().flatten().sum());
    let room = room.clamp(STATEMENT_WIDTHS.0, STATEMENT_WIDTHS.1);

    let (mut moments, mut kinds) = (" ".repeat(room), " ".repeat(room));
    for (moment, widths) in grid.moments.iter().zip(&widths) {
        let width: usize = widths.iter().sum();
        moments += &format!("{:width$}", moment.when.name());
        for (kind, width) in moment.kinds.iter().zip(widths) {
            kinds += &format!("{:width$}", kind.name());
        }
    }
    let mut lines = vec![
        style(moments.trim_end()).for_stderr().bold().to_string(),
        kinds.trim_end().into(),
    ];
    let widths = widths.concat();
    lines.extend(grid.rows.iter().map(|it| row(it, room, &widths)));
    let key = match has_occurrences {
        true => {
            "✓ held   ×3 at 3 occurrences   ✗1 2/3 cause 1, at 2 of 3   ? inconclusive   … not run   + same transaction"
        }
        false => {
            "✓ held   ✗ failed, with its causes   ? inconclusive   … not run   + same transaction   ↳ only after a fault"
        }
    };
    lines.push(format!("\n{}\n", style(key).for_stderr().dim()));
    lines
}

fn row(row: &Row, room: usize, widths: &[usize]) -> String {
    let lead = match (row.continues, row.is_recovery) {
        (true, _) => "+ ",
        (_, true) => "↳ ",
        _ => "",
    };
    let label = brief(&format!("{lead}{}", row.text), room - 3);
    let mut line = console::pad_str(&label, room, console::Alignment::Left, None).into_owned();
    for (spot, width) in row.spots.iter().zip(widths) {
        let mark = style(format!("{:width$}", spot.mark())).for_stderr();
        let mark = match spot.cell.map(|cell| cell.verdict) {
            Some(Verdict::Held) => mark.green(),
            Some(Verdict::Failed) => mark.red().bold(),
            Some(_) => mark.yellow(),
            None => mark,
        };
        line += &mark.to_string();
    }
    line.trim_end().into()
}

fn describe_cause(map: &Map, number: usize, cause: &Cause, out: &Path) -> Vec<String> {
    let best = &map.cells[cause.cells[0]];
    let title = format!("{number}. {}", printable(&cause.finding));
    let known = if cause.is_known { " (known)" } else { "" };
    let others = match cause.cells.len() as u64 - 1 {
        0 => String::new(),
        others => format!(", and {}", counted(others, "more cell")),
    };
    let mut lines = vec![
        format!(
            "{}{known}: {} at `{}` failed {} of {}{others}",
            style(title).for_stderr().red().bold(),
            best.point.fault(),
            brief(&best.point.statement, 40),
            best.failed_runs,
            counted(best.runs.into(), "run"),
        ),
        format!("   {}", printable(&cause.summary)),
    ];
    let differences = differences(map, cause).into_iter();
    lines.extend(differences.map(|line| format!("     {}", brief(&line, 200))));
    lines.push(format!("   cure: {}", printable(&cause.cure)));
    let repros = cause.repro.iter();
    lines.extend(repros.map(|repro| format!("   repro: {}", path(out, repro))));
    lines.push(String::new());
    lines
}

fn path(out: &Path, name: &str) -> String {
    printable(&out.join(name).to_string_lossy())
}
