//! The timeline's frame: its axis, the run's phases and a row for each fault.

use serde::Serialize;

use super::findings;
use super::lanes::{self, DrawnLane, bars, ticks};
use super::plots::{self, Plot};
use crate::history::clock;
use crate::report::Report;
use crate::report::timeline::{Grid, Timeline};

/// Shared by the lanes, so that the page's size does not grow with the agents.
const COLUMNS_IN_ALL: usize = 120_000;
const MOST_LABELS: f64 = 8.0;
const MOST_PINS_A_ROW: usize = 12;

#[derive(Serialize)]
pub struct Chart<'a> {
    /// Of every row's SVG, in columns.
    width: f64,
    column_seconds: f64,
    labels: Vec<Mark>,
    phases: Vec<Band<'a>>,
    moments: Vec<Mark>,
    faults: Vec<FaultRow<'a>>,
    probe: Option<[String; 2]>,
    /// Findings that belong to no drawn lane.
    pins: Vec<Pin<'a>>,
    lanes: Vec<DrawnLane<'a>>,
    lanes_left_out: usize,
    plots: Vec<Plot>,
    hits: Vec<(f64, &'a str, &'a str, Option<&'a str>)>,
}

/// `left` and `width` are percentages of a row.
#[derive(Serialize)]
pub struct Mark {
    pub left: f64,
    pub text: String,
}

#[derive(Serialize)]
struct Band<'a> {
    name: &'a str,
    left: f64,
    width: f64,
}

#[derive(Serialize)]
struct FaultRow<'a> {
    kind: &'a str,
    armed: Option<Band<'a>>,
    hits: String,
}

#[derive(Clone, Serialize)]
pub struct Pin<'a> {
    number: usize,
    kind: &'a str,
    left: f64,
}

#[derive(Clone, Copy)]
pub struct Axis {
    origin: f64,
    pub seconds: f64,
}

impl Axis {
    pub fn percent(self, at: f64) -> f64 {
        (((at - self.origin) / self.seconds).clamp(0.0, 1.0) * 1e5).round() / 1e3
    }

    /// Of an SVG on this grid: its last column is cut where the run ends.
    pub fn width_on(self, grid: Grid) -> f64 {
        (self.seconds / grid.width() * 1e3).round() / 1e3
    }

    fn band(self, name: &str, from: f64, until: f64) -> Band<'_> {
        let left = self.percent(from);
        let width = ((self.percent(until) - left) * 1e3).round() / 1e3;
        Band { name, left, width }
    }

    fn labels(self) -> Vec<Mark> {
        let least = self.seconds / MOST_LABELS;
        let unit = if least > 30.0 { 60.0 } else { 1.0 };
        let step = match least {
            10.0..=30.0 => (least / 15.0).ceil() * 15.0,
            _ => unit * plots::round_up(least / unit).max(0.001),
        };
        let first = (self.origin / step).ceil();
        let times = (0..).map(|index| (first + f64::from(index)) * step);
        // The clock's own spelling, as in the findings, without the digits that never change.
        let unchanging = if step >= 1.0 {
            4
        } else {
            usize::from(step >= 0.1) * 2
        };
        let mark = |at| {
            let mut text = clock(at);
            text.truncate(text.len() - unchanging);
            Mark {
                left: self.percent(at),
                text,
            }
        };
        times
            .map(mark)
            .take_while(|mark| mark.left < 97.0)
            .collect()
    }
}

impl<'a> Chart<'a> {
    /// `None` if the run ended before there was anything to draw.
    pub fn of(report: &'a Report, timeline: &'a Timeline, shown: &[usize]) -> Option<Self> {
        let (origin, now) = (timeline.origin?, timeline.now);
        let axis = Axis {
            origin,
            seconds: (now - origin).max(0.01),
        };
        let grid = Grid::covering(axis.seconds, COLUMNS_IN_ALL / shown.len().max(1));

        let armed = timeline.armed.unwrap_or(now);
        let rolled_back = timeline.rolled_back.unwrap_or(now);
        let phases = [
            axis.band("baseline", origin, armed),
            axis.band("faults", armed, rolled_back),
            axis.band("settling", rolled_back, now),
        ];
        let moments = timeline.moments.iter().map(|(at, text)| Mark {
            left: axis.percent(*at),
            text: format!("{} {text}", clock(*at)),
        });
        let faults = report.faults.iter().zip(&timeline.faults);
        let faults = faults.map(|(fault, track)| FaultRow {
            kind: fault.kind,
            armed: (track.started)
                .map(|from| axis.band(&fault.description, from, track.ended.unwrap_or(now))),
            hits: ticks(&track.hits.on(grid)),
        });
        let probe = (!timeline.probe_fails.is_empty()).then(|| {
            let levels = timeline.probe_fails.levels(grid);
            [false, true].map(|fails| bars(&levels, fails))
        });
        let hits = timeline.hits.iter().map(|hit| {
            let agent = timeline.lanes[hit.lane].name.as_str();
            (hit.at, agent, hit.kind.as_str(), hit.statement.as_deref())
        });

        let mut pins = pins(report, timeline, shown, axis);
        let unplaced = pins.pop().unwrap_or_default();
        let lanes = (shown.iter().zip(pins))
            .filter_map(|(&place, pins)| lanes::draw(timeline, place, pins, axis, grid));
        Some(Self {
            width: axis.width_on(grid),
            column_seconds: grid.width(),
            labels: axis.labels(),
            phases: phases.into_iter().filter(|band| band.width > 0.0).collect(),
            moments: moments.collect(),
            faults: faults.collect(),
            probe,
            pins: unplaced,
            lanes: lanes.collect(),
            lanes_left_out: timeline.lanes.len() - shown.len(),
            plots: plots::all(timeline, axis),
            hits: hits.collect(),
        })
    }
}

/// For each shown lane, and last for none of them.
fn pins<'a>(
    report: &'a Report,
    timeline: &Timeline,
    shown: &[usize],
    axis: Axis,
) -> Vec<Vec<Pin<'a>>> {
    let mut rows = vec![Vec::new(); shown.len() + 1];
    for (number, finding) in findings::listed(report) {
        let pin = Pin {
            number,
            kind: finding.kind,
            left: axis.percent(finding.at.or(finding.hit_at).unwrap_or(timeline.now)),
        };
        let mut places: Vec<usize> = (finding.agents.iter())
            .filter_map(|agent| shown.binary_search(&timeline.place_of(agent)?).ok())
            .collect();
        if places.is_empty() {
            places.push(shown.len());
        }
        for place in places {
            if rows[place].len() < MOST_PINS_A_ROW {
                rows[place].push(pin.clone());
            }
        }
    }
    rows
}
