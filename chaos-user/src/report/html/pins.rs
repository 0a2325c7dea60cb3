//! Where on the timeline each finding is marked.

use serde::Serialize;
use serde_json::Value;

use super::axis::Axis;
use super::findings;
use crate::checks::Finding;
use crate::report::Report;
use crate::report::timeline::Timeline;

const MOST_PINS_A_ROW: usize = 12;

#[derive(Serialize)]
pub struct Pin<'a> {
    number: usize,
    kind: &'a str,
    left: f64,
}

/// For each shown lane, and last for the findings that belong to none of them.
pub fn place<'a>(
    report: &'a Report,
    timeline: &Timeline,
    shown: &[usize],
    axis: Axis,
) -> Vec<Vec<Pin<'a>>> {
    let mut rows: Vec<Vec<Pin>> = (0..=shown.len()).map(|_| Vec::new()).collect();
    for (number, finding) in findings::listed(report) {
        let first_seen = finding.at.or(finding.hit_at).unwrap_or(timeline.now);
        let in_lane = |agent: &String| {
            let row = shown.binary_search(&timeline.place_of(agent)?).ok()?;
            Some((row, own_time(finding, agent).unwrap_or(first_seen)))
        };
        let mut places: Vec<_> = finding.agents.iter().filter_map(in_lane).collect();
        if places.is_empty() {
            places.push((shown.len(), first_seen));
        }
        for (row, at) in places {
            if rows[row].len() < MOST_PINS_A_ROW {
                let (kind, left) = (finding.kind, axis.percent(at));
                rows[row].push(Pin { number, kind, left });
            }
        }
    }
    rows
}

/// A finding about several agents lists its cases, and each agent's first has a time of its own.
fn own_time(finding: &Finding, agent: &str) -> Option<f64> {
    let lists = finding
        .evidence
        .as_object()?
        .values()
        .filter_map(Value::as_array);
    let cases = lists.flatten().filter(|case| case["agent"] == agent);
    let keys = ["at", "hit_at", "reported_at", "connection_ended_at"];
    let times = cases.filter_map(|case| keys.iter().find_map(|&key| case[key].as_f64()));
    times.reduce(f64::min)
}
