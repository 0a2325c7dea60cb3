//! The plots of the whole swarm, on the lanes' axis.

use std::fmt::Write;

use itertools::Itertools;
use serde::Serialize;

use super::axis::Axis;
use crate::report::text::span;
use crate::report::timeline::Timeline;

const LEVEL_COLUMNS: usize = 2048;
const RATE_COLUMNS: usize = 240;
/// Seconds. Finer columns would show single tasks, and not a rate.
const FINEST_THROUGHPUT: f64 = 0.1;
/// The SVG's height.
const HEIGHT: f64 = 100.0;

#[derive(Default, Serialize)]
pub struct Plot {
    class: &'static str,
    title: &'static str,
    /// The plot in a few words, also for those who cannot see it.
    caption: String,
    top: f64,
    view: String,
    /// The column at which the outline begins.
    from: usize,
    /// Empty when there is nothing to plot; the caption then says why.
    outline: String,
}

pub fn all(timeline: &Timeline, axis: Axis) -> Vec<Plot> {
    Vec::from([healthy, throughput, reconnects].map(|plot| plot(timeline, axis)))
}

fn healthy(timeline: &Timeline, axis: Axis) -> Plot {
    let grid = axis.grid(LEVEL_COLUMNS);
    let levels = timeline.healthy.levels(grid);
    let lows: Vec<f64> = (levels.iter())
        .map(|column| column.map_or(0.0, |it| it.low.into()))
        .collect();
    let columns = || levels.iter().flatten();
    let most = columns().map(|it| it.high).max();
    // The climb from none, while the agents start, is no dip.
    let after_start = columns().skip_while(|it| Some(it.high) != most);
    let caption = match (after_start.skip(1).map(|it| it.low).min(), most) {
        (Some(least), Some(most)) => format!("at worst {least} of {most}"),
        _ => String::new(),
    };
    let top = most.unwrap_or(1).max(1).into();
    Plot::empty("healthy", "Healthy agents", caption).of(&lows, top, axis.view(grid, HEIGHT))
}

fn throughput(timeline: &Timeline, axis: Axis) -> Plot {
    let plot = |caption| Plot::empty("throughput", "Throughput", caption);
    let Some((what, work)) = timeline.throughput.best() else {
        return plot(match timeline.plan.queue {
            Some(_) => "no finished task was seen".into(),
            None => "needs [queue], or the agents' own events".into(),
        });
    };
    let columns = RATE_COLUMNS.min((axis.seconds / FINEST_THROUGHPUT) as usize);
    let grid = axis.grid(columns);
    let counts = work.gains.on(grid);
    let caption = format!("{what} a second\n{:.0} in all", counts.iter().sum::<f64>());
    let rates: Vec<f64> = counts.iter().map(|count| count / grid.width()).collect();
    let from = ((work.known_from / grid.width()).ceil() as usize).min(rates.len());
    let top = top_of(&rates[from.max(axis.first_column(grid))..]);
    let plot = plot(caption).of(&rates[from..], top, axis.view(grid, HEIGHT));
    Plot { from, ..plot }
}

fn reconnects(timeline: &Timeline, axis: Axis) -> Plot {
    let plot = |caption| Plot::empty("reconnects", "Reconnects", caption);
    if timeline.reconnects.is_empty() {
        return plot("none".into());
    }
    let grid = axis.grid(RATE_COLUMNS);
    let counts = Vec::from_iter(timeline.reconnects.on(grid).into_iter().map(f64::from));
    let total: f64 = counts.iter().sum();
    let caption = format!("attempts per {}\n{total} in all", span(grid.width()));
    let top = top_of(&counts[axis.first_column(grid)..]);
    plot(caption).of(&counts, top, axis.view(grid, HEIGHT))
}

impl Plot {
    fn empty(class: &'static str, title: &'static str, caption: String) -> Self {
        Self {
            class,
            title,
            caption,
            top: 1.0,
            ..Self::default()
        }
    }

    fn of(mut self, values: &[f64], top: f64, view: String) -> Self {
        let height = |value: &f64| (HEIGHT - (value / top).min(1.0) * HEIGHT).round() as i64;
        for (width, height) in values.iter().map(height).dedup_with_count() {
            let _ = write!(self.outline, "V{height}h{width}");
        }
        Self { top, view, ..self }
    }
}

fn top_of(values: &[f64]) -> f64 {
    round_up(values.iter().copied().fold(1.0, f64::max))
}

/// To 1, 2 or 5 times a power of ten.
pub fn round_up(value: f64) -> f64 {
    let power = 10f64.powf(value.log10().floor());
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|step| step * power);
    steps.find(|&step| step >= value).unwrap_or(10.0 * power)
}
