//! The timeline's frame: its axis, the run's phases and a row for each fault.

use serde::Serialize;

use super::axis::{Axis, Band, Mark};
use super::lanes::{self, DrawnLane, bars, ticks};
use super::pins::{self, Pin};
use super::plots::{self, Plot};
use crate::experiment::on_service;
use crate::history::clock;
use crate::report::Report;
use crate::report::timeline::Timeline;

/// Shared by the lanes, so that the page's size does not grow with the agents.
const COLUMNS_IN_ALL: usize = 120_000;
/// So many faults' hits take about as much room as the rest of a lane.
const FAULTS_A_LANE: usize = 3;
const ZOOMS: [u8; 3] = [1, 4, 16];

#[derive(Serialize)]
pub struct Chart<'a> {
    /// The `viewBox` of every row.
    view: String,
    column_seconds: f64,
    /// Each zoom, with its labels.
    labels: [(u8, Vec<Mark>); ZOOMS.len()],
    phases: Vec<Band<'a>>,
    moments: Vec<Mark>,
    faults: Vec<FaultRow<'a>>,
    /// Those that hit a drawn lane, from its top down.
    lane_faults: Vec<usize>,
    probe: Option<[String; 2]>,
    /// Findings that belong to no drawn lane.
    pins: Vec<Pin<'a>>,
    lanes: Vec<DrawnLane<'a>>,
    lanes_left_out: usize,
    plots: Vec<Plot>,
    hits: Vec<(f64, &'a str, String, Option<&'a str>)>,
}

#[derive(Serialize)]
struct FaultRow<'a> {
    name: String,
    armed: Option<Band<'a>>,
    hits: String,
}

impl<'a> Chart<'a> {
    /// `None` if the run ended before there was anything to draw.
    pub fn of(report: &'a Report, timeline: &'a Timeline, shown: &[usize]) -> Option<Self> {
        let (axis, now) = (Axis::of(timeline)?, timeline.now);
        let lane_faults = lanes::faults_on(timeline, shown);
        let rows = shown.len().max(1) * lane_faults.len().div_ceil(FAULTS_A_LANE).max(1);
        let grid = axis.grid(COLUMNS_IN_ALL / rows);

        let armed = timeline.armed.unwrap_or(now);
        let rolled_back = timeline.rolled_back.unwrap_or(now);
        let phases = [
            axis.band("baseline", axis.from, armed),
            axis.band("faults", armed, rolled_back),
            axis.band("settling", rolled_back, now),
        ];
        let moments = timeline.moments.iter().map(|(at, text)| Mark {
            left: axis.percent(*at),
            text: format!("{} {text}", clock(*at)),
        });
        let names = fault_names(report);
        let faults = report.faults.iter().zip(&timeline.faults).zip(&names);
        let faults = faults.map(|((fault, track), name)| FaultRow {
            name: name.clone(),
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
            let fault = names.get(hit.fault).unwrap_or(&hit.kind).clone();
            (hit.at, agent, fault, hit.statement.as_deref())
        });

        let mut pins = pins::place(report, timeline, shown, axis);
        let unplaced = pins.pop().unwrap_or_default();
        let lanes = (shown.iter().zip(pins)).filter_map(|(&place, pins)| {
            lanes::draw(timeline, place, &lane_faults, pins, axis, grid)
        });
        let lanes = lanes.collect();
        Some(Self {
            view: axis.view(grid, 1.0),
            column_seconds: grid.width(),
            labels: ZOOMS.map(|zoom| (zoom, axis.labels(zoom))),
            phases: phases.into_iter().filter(|band| band.width > 0.0).collect(),
            moments: moments.collect(),
            faults: faults.collect(),
            probe,
            pins: unplaced,
            lanes,
            lane_faults,
            lanes_left_out: timeline.lanes.len() - shown.len(),
            plots: plots::all(timeline, axis),
            hits: hits.collect(),
        })
    }
}

/// Faults that would have the same name get their numbers.
fn fault_names(report: &Report) -> Vec<String> {
    let faults = report.faults.iter();
    let names: Vec<_> = faults
        .map(|fault| format!("{}{}", fault.kind, on_service(&fault.service)))
        .collect();
    let numbered = (1..).zip(&names).map(|(number, name)| {
        match names.iter().filter(|other| *other == name).count() {
            1 => name.clone(),
            _ => format!("{name} (fault {number})"),
        }
    });
    numbered.collect()
}
