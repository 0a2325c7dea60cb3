//! The findings, a card for each kind.

use serde::Serialize;

use crate::checks::Finding;
use crate::report::Report;
use crate::report::evidence::Evidence;
use crate::report::json::cures;
use crate::report::text::shortened;
use crate::report::timeline::Timeline;

/// These keep the page small; report.json has everything.
const MOST_A_KIND: usize = 200;
const MOST_WITH_EVIDENCE: usize = 250;
const MOST_ROWS_IN_ALL: usize = 1000;
const MOST_ROWS_A_TABLE: usize = 100;
const MOST_NAMES: usize = 12;
const LONGEST_NAME: usize = 60;

#[derive(Serialize)]
pub struct Kind<'a> {
    name: &'a str,
    cures: Vec<&'a str>,
    count: usize,
    findings: Vec<Shown<'a>>,
}

#[derive(Serialize)]
struct Shown<'a> {
    /// Counts from 1, in the order of report.json.
    number: usize,
    summary: &'a str,
    at: Option<f64>,
    fault: Option<&'a str>,
    hit_at: Option<f64>,
    statement: Option<&'a str>,
    source: Option<String>,
    /// Each with its lane, if that is drawn.
    agents: Vec<(String, Option<usize>)>,
    agent_count: usize,
    tasks: Vec<String>,
    task_count: usize,
    evidence: Option<Evidence>,
}

pub fn by_kind<'a>(report: &'a Report, timeline: &Timeline, lanes: &[usize]) -> Vec<Kind<'a>> {
    let detailed_a_kind = MOST_WITH_EVIDENCE / report.findings_by_kind().count().max(1);
    let detailed = report.findings.len().clamp(1, MOST_WITH_EVIDENCE);
    let most_rows = (MOST_ROWS_IN_ALL / detailed).min(MOST_ROWS_A_TABLE);
    let first_few = |names: &'a [String]| names.iter().take(MOST_NAMES);
    let name = |name: &String| shortened(name, LONGEST_NAME);
    let with_lane = |agent: &String| {
        let place = timeline.place_of(agent);
        (name(agent), place.filter(|place| lanes.contains(place)))
    };

    let (mut kinds, mut before) = (Vec::new(), 0);
    for alike in report.findings_by_kind() {
        let some = alike.iter().take(MOST_A_KIND).enumerate();
        let findings = some.map(|(index, finding)| Shown {
            number: before + index + 1,
            summary: &finding.summary,
            at: finding.at,
            fault: (finding.fault.and_then(|fault| report.faults.get(fault)))
                .map(|fault| fault.description.as_str()),
            hit_at: finding.hit_at,
            statement: finding.statement.as_deref(),
            source: finding.source.as_ref().map(ToString::to_string),
            agents: first_few(&finding.agents).map(with_lane).collect(),
            agent_count: finding.agents.len(),
            tasks: first_few(&finding.tasks).map(name).collect(),
            task_count: finding.tasks.len(),
            evidence: (index < detailed_a_kind).then(|| Evidence::of(finding, most_rows)),
        });
        kinds.push(Kind {
            name: alike[0].kind,
            cures: cures(alike),
            count: alike.len(),
            findings: findings.collect(),
        });
        before += alike.len();
    }
    kinds
}

/// The findings that the page lists, with their numbers.
pub fn listed(report: &Report) -> impl Iterator<Item = (usize, &Finding)> {
    let places = (report.findings_by_kind()).flat_map(|alike| alike.iter().enumerate());
    (1..)
        .zip(places)
        .filter_map(|(number, (index, finding))| (index < MOST_A_KIND).then_some((number, finding)))
}
