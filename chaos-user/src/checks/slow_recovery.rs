//! An agent that took longer than `[expect] recover_within` to be answered again.

use serde_json::json;

use super::story::{Outage, Strike};
use super::{Finding, Outcome, Story};
use crate::experiment::Kind;

pub fn check(story: &Story) -> Outcome {
    let Some(limit) = story.plan.expect.recover_within else {
        return Outcome {
            notes: still_down(story),
            ..Outcome::skipped("`recover_within` under [expect]")
        };
    };
    let mut outcome = Outcome::default();
    for (name, agent) in &story.agents {
        let timed = agent.outages.iter().filter_map(|outage| {
            Some((outage, outage.hit?, time_taken(story, outage, outage.hit?)))
        });
        let Some((outage, hit, took)) = timed
            .max_by(|a, b| a.2.total_cmp(&b.2))
            .filter(|&(.., took)| took > limit.as_secs_f64())
        else {
            continue;
        };
        let what = if outage.until.is_some() {
            format!("took {took:.2} s to recover")
        } else {
            format!("had not recovered after {took:.2} s")
        };
        outcome.findings.push(Finding {
            kind: "slow-recovery",
            summary: format!("{name} {what} from the {}; the limit is {}", story.describe(hit), humantime::format_duration(limit)),
            evidence: json!({ "agent": name, "fault": hit.fault, "seconds": took, "recovered": outage.until.is_some() }),
            cure: "Put timeouts on connecting and on each query, and cap the backoff.",
..Finding::default()
        });
    }
    if outcome.findings.is_empty() {
        outcome.notes = still_down(story);
    }
    outcome
}

/// The clock starts once the agent needs the database and the fault lets it have it.
fn time_taken(story: &Story, outage: &Outage, hit: Strike) -> f64 {
    let fault = &story.plan.faults[hit.fault];
    let lifted = if fault.kind.ends_connections() || fault.kind == Kind::Refuse {
        hit.at
    } else {
        let fault_ended = story.faults[hit.fault].ended.unwrap_or(story.now);
        fault.hold.map_or(fault_ended, |hold| {
            fault_ended.min(hit.at + hold.as_secs_f64())
        })
    };
    outage.until.or(story.settled).unwrap_or(story.now) - outage.from.max(lifted)
}

fn still_down(story: &Story) -> Vec<String> {
    let down = story.agents.iter().filter(|(_, agent)| {
        agent
            .outages
            .last()
            .is_some_and(|outage| outage.until.is_none() && outage.hit.is_some())
    });
    down.map(|(name, _)| format!("{name} had not recovered when the run ended"))
        .collect()
}
