//! The map in the terminal: the grid, the causes, and last the verdict.

use std::path::Path;

use console::{measure_text_width, style};

use super::account::{Account, accounts, worst_new};
use super::caveats::{OpenCells, caveats, open_cells};
use super::grid::Grid;
use super::table::table;
use super::{PAGE, brief, headline, repro};
use crate::checks::some_of;
use crate::explore::map::Map;
use crate::history::{Verdict, counted};
use crate::report::{printable, screen_width, wrapped};

/// The grid must line up even where there is no terminal to ask.
const USUAL_WIDTH: usize = 80;
/// What is further than this from the end has scrolled off a small terminal.
const SCREEN_ROWS: usize = 22;
const MOST_OPEN_REASONS: usize = 5;
const LONGEST_STATEMENT: usize = 40;
const LONGEST_ROW: usize = 200;

pub fn summary(map: &Map, out: &Path) -> String {
    summary_within(map, out, screen_width())
}

/// With no width, sentences stay on one line each, for grep.
pub fn summary_within(map: &Map, out: &Path, width: Option<usize>) -> String {
    let grid_width = width.unwrap_or(USUAL_WIDTH);
    let lines = table(&Grid::of(map), map.work.is_some(), grid_width);
    let mut screen = Screen { lines, width, out };
    let accounts = accounts(map);
    let (worst, mut worst_begins) = (worst_new(&accounts), 0);
    for account in &accounts {
        if worst.is_some_and(|it| it.number == account.number) {
            worst_begins = screen.lines.len();
        }
        screen.cause(account);
    }
    screen.open_cells(&open_cells(map));
    screen.verdict(map);
    if let Some(worst) = worst.filter(|_| screen.lines.len() - worst_begins >= SCREEN_ROWS) {
        screen.reminder(worst);
    }
    screen.whole("  map: ", &out.join(PAGE).to_string_lossy());
    screen.lines.join("\n")
}

struct Screen<'a> {
    lines: Vec<String>,
    width: Option<usize>,
    out: &'a Path,
}

impl Screen<'_> {
    fn cause(&mut self, cause: &Account) {
        let known = if cause.is_known { " (known)" } else { "" };
        let title = style(title(cause)).for_stderr().red().bold();
        let like = cause.like.map(|it| format!(", with the same cure as {it}"));
        (self.lines).push(format!("{title}{known}{}", like.unwrap_or_default()));
        self.sentence("   ", cause.sentence);
        let places = cause.places().into_iter();
        for (name, place) in places.filter(|&(name, _)| cause.like.is_none() || name != "from") {
            self.whole(&label(name), place);
        }
        // In short, either its line or its statement tells it from the others.
        if cause.like.is_none() || cause.source.is_none() {
            self.fault(cause);
        }
        if cause.like.is_none() {
            self.evidence(cause);
            self.sentence(&label("cure"), cause.cure);
        }
        self.command(cause);
        self.lines.push(String::new());
    }

    fn fault(&mut self, cause: &Account) {
        let best = &cause.cells[0];
        let statement = brief(&best.statement, LONGEST_STATEMENT);
        let (fault, tally, others) = (&best.fault, &best.tally, others(cause.cells.len()));
        let text = format!("{fault} at `{statement}` {tally}{others}");
        self.sentence(&label("fault"), &text);
    }

    fn evidence(&mut self, cause: &Account) {
        for row in &cause.rows {
            self.sentence(&label("row"), &brief(row, LONGEST_ROW));
        }
        if let Some(ignore) = cause.ignore {
            let text = format!("to accept it, under [compare]: {ignore}");
            self.sentence(&label(""), &text);
        }
        if !cause.also.is_empty() {
            self.sentence(&label("also"), &cause.also.join(", "));
        }
    }

    fn command(&mut self, cause: &Account) {
        if let Some(file) = cause.repro {
            self.whole(&label("repro"), &repro::command(self.out, file));
        }
    }

    fn open_cells(&mut self, groups: &[OpenCells]) {
        for OpenCells { reason, cells } in groups.iter().take(MOST_OPEN_REASONS) {
            let statement = brief(&cells[0].statement, LONGEST_STATEMENT);
            let (fault, others) = (&cells[0].fault, others(cells.len()));
            self.sentence("? ", &format!("{fault} at `{statement}`{others}"));
            self.sentence("   ", &brief(reason, 300));
        }
        let rest = groups.iter().skip(MOST_OPEN_REASONS);
        match rest.map(|it| it.cells.len() as u64).sum() {
            0 => {}
            rest => self.sentence("? ", &format!("and {}", counted(rest, "more cell"))),
        }
        self.lines.extend(groups.first().map(|_| String::new()));
    }

    fn verdict(&mut self, map: &Map) {
        let verdict = map.verdict.unwrap_or(Verdict::Inconclusive);
        let word = style(verdict.name().to_uppercase()).for_stderr();
        let word = match verdict {
            Verdict::Held => word.green(),
            Verdict::Inconclusive => word.yellow(),
            _ => word.red(),
        };
        let text = format!("{}: {} ({:.0} s)", map.name, headline(map), map.seconds);
        self.sentence(&format!("{}  ", word.bold()), &text);
        for caveat in caveats(map) {
            self.sentence("  - ", &caveat.in_a_line());
        }
        if !map.noise.is_empty() {
            let names = map.noise.iter();
            let names = some_of(names.map(|it| it.split(": ").next().unwrap_or(it)));
            self.sentence("  - ", &format!("not compared, as noise: {names}"));
        }
    }

    fn reminder(&mut self, worst: &Account) {
        let title = style(title(worst)).for_stderr().red().bold();
        (self.lines).extend([String::new(), format!("Begin with {title}")]);
        self.sentence("   ", worst.sentence);
        if let Some(source) = &worst.source {
            self.whole(&label("where"), source);
        }
        self.command(worst);
        self.lines.push(String::new());
    }

    /// Wrapped, with its later lines below its first.
    fn sentence(&mut self, front: &str, text: &str) {
        let indent = " ".repeat(measure_text_width(front));
        let room = self.width.map(|it| it - indent.len());
        let fronts = std::iter::once(front).chain(std::iter::repeat(indent.as_str()));
        let lines = fronts.zip(wrapped(&printable(text), room));
        (self.lines).extend(lines.map(|(front, line)| format!("{front}{line}")));
    }

    /// A path or a command is never cut, so that it can be clicked or copied.
    fn whole(&mut self, front: &str, text: &str) {
        self.lines.push(format!("{front}{}", printable(text)));
    }
}

fn title(cause: &Account) -> String {
    format!("{}. {}", cause.number, printable(cause.kind))
}

fn label(name: &str) -> String {
    let colon = if name.is_empty() { "" } else { ":" };
    let label = format!("   {:7}", format!("{name}{colon}"));
    style(label).for_stderr().dim().to_string()
}

fn others(cells: usize) -> String {
    match cells as u64 - 1 {
        0 => String::new(),
        others => format!(", and {}", counted(others, "more cell")),
    }
}
