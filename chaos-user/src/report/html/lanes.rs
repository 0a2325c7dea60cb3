//! The agents: which are shown, and their lanes.

use std::collections::HashSet;
use std::fmt::Write;

use itertools::Itertools;
use serde::Serialize;

use super::axis::{Axis, Mark};
use super::pins::Pin;
use crate::history::clock;
use crate::report::Report;
use crate::report::text::shortened;
use crate::report::timeline::{Condition, Gauge, Grid, Hit, Timeline};

const MOST_LANES: usize = 250;
pub const LONGEST_NAME: usize = 100;

#[derive(Serialize)]
pub struct DrawnLane<'a> {
    place: usize,
    name: String,
    /// A class and an SVG path each, from the bottom up.
    layers: Vec<(&'static str, String)>,
    hits: Vec<Strip>,
    pins: Vec<Pin<'a>>,
}

/// One fault's hits on a lane, at a height that no other fault has.
#[derive(Serialize)]
struct Strip {
    fault: usize,
    /// From the top, and the same in every lane.
    level: usize,
    path: String,
    tips: Vec<Mark>,
}

/// The faults that hit any of these lanes.
pub fn faults_on(timeline: &Timeline, shown: &[usize]) -> Vec<usize> {
    let tracks = shown.iter().flat_map(|&it| &timeline.lanes[it].tracks);
    let hits: Vec<_> = tracks.map(|tracks| tracks.hits.whole()).collect();
    let faults = 0..timeline.faults.len();
    faults
        .filter(|&fault| hits.iter().any(|hits| hits.has(fault)))
        .collect()
}

/// Places in the timeline, ascending. Agents in findings go first, then those that were hit.
pub fn choose(report: &Report, timeline: &Timeline) -> Vec<usize> {
    let findings = report.findings.iter();
    let blamed: HashSet<&String> = findings.flat_map(|finding| &finding.agents).collect();
    let hit = report.agents.iter().filter(|agent| agent.hits > 0);
    let hit: HashSet<&String> = hit.map(|agent| &agent.name).collect();
    let mut places: Vec<usize> = (0..timeline.lanes.len())
        .filter(|&place| timeline.lanes[place].tracks.is_some())
        .collect();
    places.sort_by_key(|&place| {
        let name = &timeline.lanes[place].name;
        (!blamed.contains(name), !hit.contains(name))
    });
    places.truncate(MOST_LANES);
    places.sort_unstable();
    places
}

pub fn draw<'a>(
    timeline: &Timeline,
    place: usize,
    faults: &[usize],
    pins: Vec<Pin<'a>>,
    axis: Axis,
    grid: Grid,
) -> Option<DrawnLane<'a>> {
    let lane = &timeline.lanes[place];
    let tracks = lane.tracks.as_ref()?;
    let conditions = tracks.condition.levels(grid);
    let mut layers = vec![
        ("unconnected", bars(&conditions, Condition::Unconnected)),
        ("connected", bars(&conditions, Condition::Connected)),
        ("unknown", bars(&conditions, Condition::Unknown)),
        ("unhealthy", bars(&conditions, Condition::Unhealthy)),
        ("attempt", ticks(&tracks.attempts.on(grid))),
        ("exit", ticks(&tracks.exits.on(grid))),
    ];
    layers.retain(|(_, path)| !path.is_empty());
    let tip = |hit: &Hit| Mark {
        left: axis.percent(hit.at),
        text: itertools::chain([&clock(hit.at), &hit.kind], &hit.statement).join(" · "),
    };
    let columns = tracks.hits.on(grid);
    let strips = faults.iter().enumerate().map(|(level, &fault)| {
        let counts: Vec<u32> = columns.iter().map(|it| it.has(fault).into()).collect();
        let hits = timeline.hits.iter();
        let hits = hits.filter(|hit| hit.lane == place && hit.fault == fault);
        Strip {
            fault,
            level,
            path: ticks(&counts),
            tips: hits.map(tip).collect(),
        }
    });
    Some(DrawnLane {
        place,
        name: shortened(&lane.name, LONGEST_NAME),
        layers,
        hits: strips.filter(|strip| !strip.path.is_empty()).collect(),
        pins,
    })
}

/// Horizontal strokes over the columns whose highest level is this one.
pub fn bars<T: Copy + PartialEq>(levels: &[Gauge<T>], level: T) -> String {
    let is_on = |column: &Gauge<T>| column.is_some_and(|it| it.high == level);
    let (mut path, mut gap) = (String::new(), 0);
    for run in levels.chunk_by(|a, b| is_on(a) == is_on(b)) {
        if is_on(&run[0]) {
            let _ = write!(path, "m{gap} 0h{}", run.len());
        }
        gap = run.len();
    }
    path
}

/// A vertical stroke in each column that counts anything. They go down and up by turns, so that
/// each takes a few bytes.
pub fn ticks(counts: &[u32]) -> String {
    let (mut path, mut last) = (String::new(), 0);
    let columns = (0..counts.len()).filter(|&column| counts[column] > 0);
    for (column, stroke) in columns.zip(["v1", "v-1"].iter().cycle()) {
        let _ = write!(path, "m{} 0{stroke}", column - last);
        last = column;
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::timeline::Series;

    #[test]
    fn strokes_land_on_their_columns() {
        assert_eq!(ticks(&[0, 0, 3, 1, 0, 1]), "m2 0v1m1 0v-1m2 0v1");
        let (grid, mut series) = (Grid::covering(1.0, 8), Series::default());
        for (column, level) in [(1.5, true), (2.5, false), (5.5, true)] {
            series.set(column * grid.width(), level);
        }
        assert_eq!(bars(&series.levels(grid), true), "m1 0h2m2 0h3");
    }
}
