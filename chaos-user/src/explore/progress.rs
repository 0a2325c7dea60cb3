//! Tells of an exploration as it goes: a line for each cell, and on a terminal a live one below.

use std::time::{Duration, Instant};

use console::{Alignment, measure_text_width, pad_str, style};
use indicatif::{ProgressBar, ProgressStyle};

use super::map::Cell;
use super::show::{fitted, outcome};
use crate::history::Verdict;
use crate::report::{Stderr, say, say_wrapped, screen_width};

const LONGEST_STATEMENT: usize = 45;
const SHORTEST_STATEMENT: usize = 20;
/// Of a finding, such as `duplicate-execution`.
const LONGEST_KIND: usize = 19;

pub struct Progress {
    live: ProgressBar,
    began: Instant,
    trials: u32,
    /// The first so many end at about the same time.
    jobs: u32,
}

impl Progress {
    pub fn begin(jobs: usize) -> Self {
        let style = ProgressStyle::with_template("{spinner} {bar:24} {wide_msg}");
        let live = ProgressBar::with_draw_target(Some(0), Stderr::draw_target())
            .with_style(style.expect("the template is valid"));
        live.enable_steady_tick(Duration::from_millis(120));
        Self {
            live,
            began: Instant::now(),
            trials: 0,
            jobs: jobs as u32,
        }
    }

    pub fn say(&self, text: &str) {
        self.live.suspend(|| say_wrapped(text));
    }

    /// `cell` is given after its first run. `to_go` counts trials, and `cells` is done and all.
    pub fn trial_ended(&mut self, cell: Option<&Cell>, cells: (usize, usize), to_go: usize) {
        self.trials += 1;
        let left = self.began.elapsed() / self.trials.max(self.jobs) * to_go as u32;
        let left = humantime::format_duration(Duration::from_secs(left.as_secs() + 1));
        let (done, all) = cells;
        self.live.set_length(u64::from(self.trials) + to_go as u64);
        self.live.set_position(self.trials.into());
        self.live
            .set_message(format!("{done} of {all} cells, about {left} to go"));
        let Some(cell) = cell else { return };
        let estimate = match self.live.is_hidden() && to_go > 0 {
            true => format!(" (about {left} to go)"),
            false => String::new(),
        };
        let line = cell_line(cell, cells, screen_width());
        // On a narrow screen the estimate would cost the statement its room.
        let fits = |width| measure_text_width(&line) + estimate.len() <= width;
        let estimate = screen_width().is_none_or(fits).then_some(estimate);
        self.live
            .suspend(|| say(line + &estimate.unwrap_or_default()));
    }
}

/// With a width, the statement gets the room that the rest leaves.
pub(super) fn cell_line(cell: &Cell, (done, all): (usize, usize), width: Option<usize>) -> String {
    let front = format!("{done:>3}/{all}  {:26} ", cell.point.fault());
    let left = width.map_or(usize::MAX, |it| it.saturating_sub(front.len() + 2));
    let outcome = fitted(
        &outcome(cell),
        left.saturating_sub(SHORTEST_STATEMENT).max(LONGEST_KIND),
    );
    let room = left
        .saturating_sub(measure_text_width(&outcome))
        .clamp(1, LONGEST_STATEMENT);
    let statement = fitted(&cell.point.statement, room);
    let outcome = style(outcome).for_stderr();
    let outcome = match cell.verdict {
        Verdict::Held => outcome.green(),
        Verdict::Inconclusive => outcome.yellow(),
        _ => outcome.red(),
    };
    let statement = pad_str(&statement, room, Alignment::Left, None);
    format!("{front}{statement}  {outcome}")
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.live.finish_and_clear();
    }
}
