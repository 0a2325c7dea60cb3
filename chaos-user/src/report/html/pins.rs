//! Where on the timeline each finding is marked.

use serde::Serialize;

use super::axis::Axis;
use super::findings;
use crate::checks::Finding;
use crate::report::Report;
use crate::report::timeline::Timeline;

const MOST_PINS_A_ROW: usize = 16;
const MOST_CASES_A_LANE: usize = 3;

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
            let mut times = own_times(finding, agent);
            if times.is_empty() {
                times.push(first_seen);
            }
            Some(times.into_iter().map(move |at| (row, at)))
        };
        let mut places = Vec::from_iter(finding.agents.iter().filter_map(in_lane).flatten());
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

/// A finding about several agents or tasks lists its cases, each with a time of its own.
fn own_times(finding: &Finding, agent: &str) -> Vec<f64> {
    let fields = finding.evidence.as_object().into_iter().flatten();
    let cases = fields.filter_map(|(_, value)| value.as_array()).flatten();
    let keys = ["at", "hit_at", "reported_at", "connection_ended_at"];
    cases
        .filter(|case| case["agent"] == agent)
        .filter_map(|case| keys.iter().find_map(|&key| case[key].as_f64()))
        .take(MOST_CASES_A_LANE)
        .collect()
}
