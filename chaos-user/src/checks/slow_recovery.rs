//! What took more time, or more attempts, to recover than `[expect]` gives it: an agent, a killed
//! listener, or the swarm as `[health]` sees it.

use std::fmt::Display;

use humantime::format_duration;
use serde_json::json;

use super::describe_hit::name_hit;
use super::run_state::{AgentState, Failing, Hit, Outage};
use super::{Check, CheckOutcome, Finding, RunState, recovery};
use crate::history::clock;

pub const CHECK: Check = Check {
    judge: check,
    asked_by: |plan| {
        let (time, attempts) = (
            plan.expect.recover_within,
            plan.expect.recover_within_attempts,
        );
        let by_attempts = attempts.and(Some("`recover_within_attempts` under [expect]"));
        (time.and(Some("`recover_within` under [expect]"))).or(by_attempts)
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
        outcome.notes = (run.agents.iter())
            .filter(|(_, agent)| agent.open_outage().is_some())
            .map(|(name, _)| format!("{name} had not recovered when the run ended"))
            .collect();
        if let Some(failing) = failures(run).find(|it| it.until.is_none()) {
            let since = clock(failing.from);
            let why = format!("the health check failed from {since} to the end of the run");
            outcome.doubt(why, "a longer `settle`, or `recover_within` under [expect]");
        }
    }
    outcome
}

/// `what` leads up to the hit, as in `agent-1 took 3.00 s to recover from`.
fn overrun(run: &RunState, what: String, hit: Hit, limit: impl Display) -> Finding {
    let finding = Finding {
        summary: format!("{what} the {}; the limit is {limit}", name_hit(run, hit)),
        cure: "Put timeouts on connecting and on each query, and cap the backoff.",
        ..Finding::default()
    };
    finding.after(run, Some(hit))
}

fn too_slow(run: &RunState, name: &str, agent: &AgentState) -> Option<Finding> {
    let limit = run.plan.expect.recover_within?;
    let (outage, hit, took) = (agent.outages.iter())
        .filter_map(|outage| Some((outage, outage.hit?, time_taken(run, outage, outage.hit?))))
        .max_by(|a, b| a.2.total_cmp(&b.2))
        .filter(|&(.., took)| took > limit.as_secs_f64())?;
    let what = match outage.until {
        Some(_) => format!("{name} took {took:.2} s to recover from"),
        None => format!("{name} had not recovered after {took:.2} s from"),
    };
    Some(Finding {
        agents: vec![name.into()],
        at: Some(outage.from),
        evidence: json!({ "agent": name, "fault": hit.fault, "seconds": took, "recovered": outage.until.is_some() }),
        ..overrun(run, what, hit, format_duration(limit))
    })
}

/// A killed listener has no health of its own to go by.
fn slow_to_return(run: &RunState) -> impl Iterator<Item = Finding> {
    run.faults.iter().filter_map(|fault| {
        let limit = run.plan.expect.recover_within?;
        let (victim, took) = (fault.victims.iter())
            .filter(|it| !it.is_agent && it.ended_after.is_some() && run.kind_of(it.hit).kills())
            .map(|it| (it, it.came_back_after.unwrap_or(run.end() - it.at)))
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .filter(|(_, took)| *took > limit.as_secs_f64())?;
        let (name, hit, is_back) = (&victim.name, victim.hit, victim.came_back_after.is_some());
        let what = match is_back {
            true => format!("{name} took {took:.2} s to come back from"),
            false => format!("{name} had not come back {took:.2} s after"),
        };
        Some(Finding {
            at: Some(victim.at),
            evidence: json!({ "victim": name, "fault": hit.fault, "seconds": took, "recovered": is_back }),
            cure: "Have a supervisor restart it, with a short first delay.",
            ..overrun(run, what, hit, format_duration(limit))
        })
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
        Some(_) => format!("the health check took {took:.2} s to pass again after"),
        None => format!("the health check still failed {took:.2} s after"),
    };
    Some(Finding {
        at: Some(from),
        evidence: json!({ "fault": hit.fault, "seconds": took, "recovered": until.is_some() }),
        ..overrun(run, what, hit, format_duration(limit))
    })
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
    let (outage, hit, attempts) = (agent.outages.iter())
        .filter_map(|it| Some((it, it.first_hit?, attempts_taken(run, agent, it))))
        .max_by_key(|&(.., attempts)| attempts)
        .filter(|&(.., attempts)| attempts > limit as usize)?;
    let what = match outage.until {
        Some(_) => format!("{name} took {attempts} attempts to recover from"),
        None => format!("{name} had not recovered after {attempts} attempts from"),
    };
    Some(Finding {
        agents: vec![name.into()],
        at: Some(outage.from),
        evidence: json!({ "agent": name, "fault": hit.fault, "attempts": attempts, "recovered": outage.until.is_some() }),
        cure: "Back off between attempts, so that a few of them span the outage.",
        ..overrun(run, what, hit, limit)
    })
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
