//! Tells of an exploration as it goes: a line for each cell, and on a terminal a live one below.

use std::time::{Duration, Instant};

use console::style;
use indicatif::{ProgressBar, ProgressStyle};

use super::map::Cell;
use super::show::{brief, outcome};
use crate::history::Verdict;
use crate::report::{Stderr, say};

const LONGEST_STATEMENT: usize = 44;

pub struct Progress {
    live: ProgressBar,
    began: Instant,
    trials: u32,
}

impl Progress {
    pub fn begin() -> Self {
        let style = ProgressStyle::with_template("{spinner} {bar:24} {wide_msg}");
        let live = ProgressBar::with_draw_target(Some(0), Stderr::draw_target())
            .with_style(style.expect("the template is valid"));
        live.enable_steady_tick(Duration::from_millis(120));
        Self {
            live,
            began: Instant::now(),
            trials: 0,
        }
    }

    pub fn say(&self, text: &str) {
        self.live.suspend(|| say(text));
    }

    /// `cell` is given after its first run. `to_go` counts trials, and `cells` is done and all.
    pub fn trial_ended(&mut self, cell: Option<&Cell>, cells: (usize, usize), to_go: usize) {
        self.trials += 1;
        let left = self.began.elapsed() / self.trials * to_go as u32;
        let left = humantime::format_duration(Duration::from_secs(left.as_secs() + 1));
        let (done, all) = cells;
        self.live.set_length(u64::from(self.trials) + to_go as u64);
        self.live.set_position(self.trials.into());
        self.live
            .set_message(format!("{done} of {all} cells, about {left} to go"));
        let Some(cell) = cell else { return };
        let outcome = style(outcome(cell)).for_stderr();
        let outcome = match cell.verdict {
            Verdict::Held => outcome.green(),
            Verdict::Inconclusive => outcome.yellow(),
            _ => outcome.red(),
        };
        let estimate = match self.live.is_hidden() && to_go > 0 {
            true => format!(" (about {left} to go)"),
            false => String::new(),
        };
        self.say(&format!(
            "{done:>3}/{all}  {:26} {:width$}  {outcome}{estimate}",
            cell.point.fault(),
            brief(&cell.point.statement, LONGEST_STATEMENT),
            width = LONGEST_STATEMENT + 1,
        ));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.live.finish_and_clear();
    }
}
