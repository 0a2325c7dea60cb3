//! The time axis that every row of the timeline shares.

use serde::Serialize;

use super::plots;
use crate::history::clock;
use crate::report::timeline::{Grid, Timeline};

const MOST_LABELS: f64 = 8.0;
/// In percent of the window.
const LABEL_WIDTH: f64 = 6.0;
/// Seconds.
const SHORTEST: f64 = 0.01;

/// `left` and `width` are percentages of a row.
#[derive(Serialize)]
pub struct Mark {
    pub left: f64,
    pub text: String,
}

#[derive(Serialize)]
pub struct Band<'a> {
    name: &'a str,
    left: f64,
    pub width: f64,
}

#[derive(Clone, Copy)]
pub struct Axis {
    /// Where the series begin and end.
    origin: f64,
    now: f64,
    /// Where the drawing begins, and how much it shows.
    pub from: f64,
    pub seconds: f64,
}

impl Axis {
    /// Starting many agents can take longer than the experiment, so little of that is shown.
    pub fn of(timeline: &Timeline) -> Option<Self> {
        let (origin, now) = (timeline.origin?, timeline.now);
        let armed = timeline.armed.unwrap_or(origin);
        let lead = timeline.plan.baseline.as_secs_f64() + (now - armed) / 4.0;
        let from = origin.max(armed - lead);
        let seconds = (now - from).max(SHORTEST);
        Some(Self {
            origin,
            now,
            from,
            seconds,
        })
    }

    /// With at most so many columns in the part that is shown.
    pub fn grid(self, most_columns: usize) -> Grid {
        let whole = self.now.max(self.from + self.seconds) - self.origin;
        Grid::covering(whole, (most_columns as f64 * whole / self.seconds) as usize)
    }

    pub fn first_column(self, grid: Grid) -> usize {
        ((self.from - self.origin) / grid.width()) as usize
    }

    pub fn percent(self, at: f64) -> f64 {
        (((at - self.from) / self.seconds).clamp(0.0, 1.0) * 1e5).round() / 1e3
    }

    /// The `viewBox` of an SVG whose unit is a column.
    pub fn view(self, grid: Grid, height: f64) -> String {
        let [left, width] = [self.from - self.origin, self.seconds].map(|span| span / grid.width());
        format!("{left:.3} 0 {width:.3} {height}")
    }

    pub fn band(self, name: &str, from: f64, until: f64) -> Band<'_> {
        let left = self.percent(from);
        let width = ((self.percent(until) - left) * 1e3).round() / 1e3;
        Band { name, left, width }
    }

    /// For a row that is `zoom` times as wide as the window.
    pub fn labels(self, zoom: u8) -> Vec<Mark> {
        let zoom = f64::from(zoom);
        let least = self.seconds / MOST_LABELS / zoom;
        let unit = if least > 30.0 { 60.0 } else { 1.0 };
        let step = match least {
            10.0..=30.0 => (least / 15.0).ceil() * 15.0,
            _ => unit * plots::round_up(least / unit).max(0.001),
        };
        let first = (self.from / step).ceil();
        let times = (0..).map(|index| (first + f64::from(index)) * step);
        // The clock's own spelling, as in the findings, without the digits that never change.
        let unchanging = match step {
            1.0.. => 4,
            0.1.. => 2,
            _ => 0,
        };
        let mark = |at| {
            let (left, mut text) = (self.percent(at), clock(at));
            text.truncate(text.len() - unchanging);
            Mark { left, text }
        };
        times
            .map(mark)
            .take_while(|mark| mark.left < 100.0 - LABEL_WIDTH / zoom)
            .collect()
    }
}
