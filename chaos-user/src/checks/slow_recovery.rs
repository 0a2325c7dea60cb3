//! What took more time, or more attempts, to recover than `[expect]` gives it: an agent, a killed
//! listener, or the swarm as `[health]` sees it.

use serde_json::json;

use super::describe_hit::name_hit;
use super::run_state::{AgentState, Failing, Hit, Outage};
use super::words::span;
use super::{Check, CheckOutcome, Finding, RunState, recovery};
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

fn check(run: &RunState) -> CheckOutcome {
    let expect = &run.plan.expect;
    let mut outcome = match (expect.recover_within, expect.recover_within_attempts) {
        (None, None) => {
            CheckOutcome::skipped("`recover_within` or `recover_within_attempts` under [expect]")
        }
        _ => {
            let agents = run.agents.iter();
            let slow = agents.filter_map(|(name, agent)| {
                too_slow(run, name, agent).or_else(|| too_many_attempts(run, name, agent))
            });
            recovery::outcome(run).with(slow.chain(slow_to_return(run)).chain(slow_to_pass(run)))
        }
    };
    if outcome.findings.is_empty() {
        let down = run
            .agents
            .iter()
            .filter(|(_, agent)| agent.open_outage().is_some());
        outcome.notes = down
            .map(|(name, _)| format!("{name} had not recovered when the run ended"))
            .collect();
        if let Some(why) = still_failing(run) {
            outcome.doubt(why, "a longer `settle`, or `recover_within` under [expect]");
        }
    }
    outcome
}

fn too_slow(run: &RunState, name: &str, agent: &AgentState) -> Option<Finding> {
    let limit = run.plan.expect.recover_within?;
    let timed = agent
        .outages
        .iter()
        .filter_map(|outage| Some((outage, outage.hit?, time_taken(run, outage, outage.hit?))));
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
            name_hit(run, hit),
            span(limit)
        ),
        agents: vec![name.into()],
        at: Some(outage.from),
        evidence: json!({ "agent": name, "fault": hit.fault, "seconds": took, "recovered": outage.until.is_some() }),
        cure: TIMEOUTS,
        ..Finding::default()
    };
    Some(finding.after(run, Some(hit)))
}

/// A killed listener has no health of its own to go by.
fn slow_to_return(run: &RunState) -> impl Iterator<Item = Finding> {
    run.faults.iter().filter_map(|fault| {
        let limit = run.plan.expect.recover_within?;
        let killed = fault
            .victims
            .iter()
            .filter(|it| !it.is_agent && it.ended_after.is_some() && run.kind_of(it.hit).kills());
        let timed = killed.map(|it| (it, it.came_back_after.unwrap_or(run.end() - it.at)));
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
                name_hit(run, victim.hit),
                span(limit)
            ),
            at: Some(victim.at),
            evidence: json!({
                "victim": victim.name,
                "fault": victim.hit.fault,
                "seconds": took,
                "recovered": victim.came_back_after.is_some(),
            }),
            cure: "Have a supervisor restart it, with a short first delay.",
            ..Finding::default()
        };
        Some(finding.after(run, Some(victim.hit)))
    })
}

fn slow_to_pass(run: &RunState) -> Option<Finding> {
    let limit = run.plan.expect.recover_within?;
    // The swarm may have been well for this long before it was asked.
    let unseen = run.plan.health.as_ref()?.interval;
    let timed = failures(run).filter_map(|failing| {
        let hit = run.hit_behind(failing)?;
        let since = failing.from.max(run.way_clear(hit));
        Some((failing, hit, failing.until.unwrap_or(run.end()) - since))
    });
    let (&Failing { from, until }, hit, took) = timed
        .max_by(|a, b| a.2.total_cmp(&b.2))
        .filter(|&(.., took)| took > (limit + unseen).as_secs_f64())?;
    let what = match until {
        Some(_) => format!("took {took:.2} s to pass again after"),
        None => format!("still failed {took:.2} s after"),
    };
    let (cause, limit) = (name_hit(run, hit), span(limit));
    let finding = Finding {
        summary: format!("the health check {what} the {cause}; the limit is {limit}"),
        at: Some(from),
        evidence: json!({ "fault": hit.fault, "seconds": took, "recovered": until.is_some() }),
        cure: TIMEOUTS,
        ..Finding::default()
    };
    Some(finding.after(run, Some(hit)))
}

fn still_failing(run: &RunState) -> Option<String> {
    let since = clock(failures(run).find(|it| it.until.is_none())?.from);
    Some(format!(
        "the health check failed from {since} to the end of the run"
    ))
}

/// Agents that have all done their work and left have nothing to answer a health check with.
fn failures(run: &RunState) -> impl Iterator<Item = &Failing> {
    let is_done = |agent: &AgentState| {
        agent.gone.is_some() && agent.exits.last().is_some_and(|exit| exit.code == Some(0))
    };
    let all_are_done = !run.agents.is_empty() && run.agents.values().all(is_done);
    (run.health_failures.iter()).filter(move |it| it.until.is_some() || !all_are_done)
}

fn too_many_attempts(run: &RunState, name: &str, agent: &AgentState) -> Option<Finding> {
    let limit = run.plan.expect.recover_within_attempts?;
    let counted = agent.outages.iter().filter_map(|outage| {
        Some((
            outage,
            outage.first_hit?,
            attempts_taken(run, agent, outage),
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
            name_hit(run, hit)
        ),
        agents: vec![name.into()],
        at: Some(outage.from),
        evidence: json!({ "agent": name, "fault": hit.fault, "attempts": attempts, "recovered": outage.until.is_some() }),
        cure: "Back off between attempts, so that a few of them span the outage.",
        ..Finding::default()
    };
    Some(finding.after(run, Some(hit)))
}

/// The clock starts once the agent needs the service and the fault lets it have it.
pub fn time_taken(run: &RunState, outage: &Outage, hit: Hit) -> f64 {
    outage.until.unwrap_or(run.end()) - outage.from.max(run.way_clear(hit))
}

/// Those that failed and the one that got in; a pool's further connections are not retries.
pub fn attempts_taken(run: &RunState, agent: &AgentState, outage: &Outage) -> usize {
    let attempts = || agent.attempts_in(outage, run.end());
    attempts().filter(|it| !it.was_answered).count()
        + usize::from(attempts().any(|it| it.was_answered))
}
