//! What took more time, or more attempts, to recover than `[expect]` gives it: an agent, a killed
//! listener, or the swarm as `[health]` sees it.

use serde_json::json;

use super::story::{AgentStory, Failing, Outage, Strike};
use super::words::span;
use super::{Check, Finding, Outcome, Story, recovery};
use crate::history::clock;

const TIMEOUTS: &str = "Put timeouts on connecting and on each query, and cap the backoff.";

pub const CHECK: Check = Check {
    judge: check,
    asked_by: |plan| {
        let by_time = plan
            .expect
            .recover_within
            .map(|_| "`recover_within` under [expect]");
        let attempts = plan.expect.recover_within_attempts;
        by_time.or(attempts.map(|_| "`recover_within_attempts` under [expect]"))
    },
    judges_the_work: true,
};

fn check(story: &Story) -> Outcome {
    let expect = &story.plan.expect;
    let mut outcome = match (expect.recover_within, expect.recover_within_attempts) {
        (None, None) => {
            Outcome::skipped("`recover_within` or `recover_within_attempts` under [expect]")
        }
        _ => {
            let agents = story.agents.iter();
            let slow = agents.filter_map(|(name, agent)| {
                too_slow(story, name, agent).or_else(|| too_many_attempts(story, name, agent))
            });
            recovery::outcome(story)
                .with(slow.chain(slow_to_return(story)).chain(slow_to_pass(story)))
        }
    };
    if outcome.findings.is_empty() {
        let down = story
            .agents
            .iter()
            .filter(|(_, agent)| agent.ailment().is_some());
        outcome.notes = down
            .map(|(name, _)| format!("{name} had not recovered when the run ended"))
            .collect();
        if let Some(why) = still_failing(story) {
            outcome.doubt(why, "a longer `settle`, or `recover_within` under [expect]");
        }
    }
    outcome
}

fn too_slow(story: &Story, name: &str, agent: &AgentStory) -> Option<Finding> {
    let limit = story.plan.expect.recover_within?;
    let timed = agent
        .outages
        .iter()
        .filter_map(|outage| Some((outage, outage.hit?, time_taken(story, outage, outage.hit?))));
    let (outage, hit, took) = timed
        .max_by(|a, b| a.2.total_cmp(&b.2))
        .filter(|&(.., took)| took > limit.as_secs_f64())?;
    let what = match outage.until {
        Some(_) => format!("took {took:.2} s to recover"),
        None => format!("had not recovered after {took:.2} s"),
    };
    let finding = Finding {
        summary: format!(
            "{name} {what} from the {}; the limit is {}",
            story.describe(hit),
            span(limit)
        ),
        agents: vec![name.into()],
        at: Some(outage.from),
        evidence: json!({ "agent": name, "fault": hit.fault, "seconds": took, "recovered": outage.until.is_some() }),
        cure: TIMEOUTS,
        ..Finding::default()
    };
    Some(finding.after(story, Some(hit)))
}

/// A killed listener has no health of its own to go by.
fn slow_to_return(story: &Story) -> impl Iterator<Item = Finding> {
    story.faults.iter().filter_map(|fault| {
        let limit = story.plan.expect.recover_within?;
        let killed = fault.victims.iter().filter(|it| {
            !it.is_agent && it.ended_after.is_some() && story.kind_of(it.strike).kills()
        });
        let timed = killed.map(|it| (it, it.came_back_after.unwrap_or(story.end() - it.at)));
        let (victim, took) = timed
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .filter(|(_, took)| *took > limit.as_secs_f64())?;
        let what = match victim.came_back_after {
            Some(_) => format!("took {took:.2} s to come back from"),
            None => format!("had not come back {took:.2} s after"),
        };
        let finding = Finding {
            summary: format!(
                "{} {what} the {}; the limit is {}",
                victim.name,
                story.describe(victim.strike),
                span(limit)
            ),
            at: Some(victim.at),
            evidence: json!({
                "victim": victim.name,
                "fault": victim.strike.fault,
                "seconds": took,
                "recovered": victim.came_back_after.is_some(),
            }),
            cure: "Have a supervisor restart it, with a short first delay.",
            ..Finding::default()
        };
        Some(finding.after(story, Some(victim.strike)))
    })
}

fn slow_to_pass(story: &Story) -> Option<Finding> {
    let limit = story.plan.expect.recover_within?;
    // The swarm may have been well for this long before it was asked.
    let unseen = story.plan.health.as_ref()?.interval;
    let timed = failures(story).filter_map(|failing| {
        let hit = story.hit_behind(failing)?;
        let since = failing.from.max(story.way_clear(hit));
        Some((failing, hit, failing.until.unwrap_or(story.end()) - since))
    });
    let (&Failing { from, until }, hit, took) = timed
        .max_by(|a, b| a.2.total_cmp(&b.2))
        .filter(|&(.., took)| took > (limit + unseen).as_secs_f64())?;
    let what = match until {
        Some(_) => format!("took {took:.2} s to pass again after"),
        None => format!("still failed {took:.2} s after"),
    };
    let (cause, limit) = (story.describe(hit), span(limit));
    let finding = Finding {
        summary: format!("the health check {what} the {cause}; the limit is {limit}"),
        at: Some(from),
        evidence: json!({ "fault": hit.fault, "seconds": took, "recovered": until.is_some() }),
        cure: TIMEOUTS,
        ..Finding::default()
    };
    Some(finding.after(story, Some(hit)))
}

fn still_failing(story: &Story) -> Option<String> {
    let since = clock(failures(story).find(|it| it.until.is_none())?.from);
    Some(format!(
        "the health check failed from {since} to the end of the run"
    ))
}

/// Agents that have all done their work and left have nothing to answer a health check with.
fn failures(story: &Story) -> impl Iterator<Item = &Failing> {
    let is_done = |agent: &AgentStory| {
        agent.gone.is_some() && agent.exits.last().is_some_and(|exit| exit.code == Some(0))
    };
    let all_are_done = !story.agents.is_empty() && story.agents.values().all(is_done);
    (story.probe_failures.iter()).filter(move |it| it.until.is_some() || !all_are_done)
}

fn too_many_attempts(story: &Story, name: &str, agent: &AgentStory) -> Option<Finding> {
    let limit = story.plan.expect.recover_within_attempts?;
    let counted = agent.outages.iter().filter_map(|outage| {
        Some((
            outage,
            outage.first_hit?,
            attempts_taken(story, agent, outage),
        ))
    });
    let (outage, hit, attempts) = counted
        .max_by_key(|&(.., attempts)| attempts)
        .filter(|&(.., attempts)| attempts > limit as usize)?;
    let what = match outage.until {
        Some(_) => format!("took {attempts} attempts to recover"),
        None => format!("had not recovered after {attempts} attempts"),
    };
    let finding = Finding {
        summary: format!(
            "{name} {what} from the {}; the limit is {limit}",
            story.describe(hit)
        ),
        agents: vec![name.into()],
        at: Some(outage.from),
        evidence: json!({ "agent": name, "fault": hit.fault, "attempts": attempts, "recovered": outage.until.is_some() }),
        cure: "Back off between attempts, so that a few of them span the outage.",
        ..Finding::default()
    };
    Some(finding.after(story, Some(hit)))
}

/// The clock starts once the agent needs the service and the fault lets it have it.
pub fn time_taken(story: &Story, outage: &Outage, hit: Strike) -> f64 {
    outage.until.unwrap_or(story.end()) - outage.from.max(story.way_clear(hit))
}

/// Those that failed and the one that got in; a pool's further connections are not retries.
pub fn attempts_taken(story: &Story, agent: &AgentStory, outage: &Outage) -> usize {
    let attempts = || agent.attempts_in(outage, story.end());
    attempts().filter(|it| !it.was_answered).count()
        + usize::from(attempts().any(|it| it.was_answered))
}
