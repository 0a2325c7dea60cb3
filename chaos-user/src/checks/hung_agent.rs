//! An agent that is alive and has stopped: it waits for an answer for ever, or never tries again.

use serde_json::json;

use super::describe_hit::describe_hit;
use super::run_state::{AgentState, Connection, Hit, Recovery};
use super::stopped_agent::Silence;
use super::{Check, CheckOutcome, Finding, RunState, pool_exhaustion, recovery, stopped_agent};
use crate::history::clock;

/// Without `hung_after`: the longest wait for one answer, which common timeouts stay within.
const LONGEST_WAIT: f64 = 65.0;
/// And the longest time without an attempt, at the end of the run. The default `settle` covers it.
const LONGEST_SILENCE: f64 = 9.5;
/// And the longest wait on a connection that the fault has let go.
const GRACE: f64 = 2.0;

const DEADLINES: &str = "Put a deadline on each query, and close the connection when it passes. \
    TCP's own timeouts do not fire while the other end acknowledges.";
const RECONNECT: &str = "Reconnect after every connection error, in the background tasks too; or \
    exit, and let a supervisor restart the agent.";
const RETRY: &str = "Retry whatever the error interrupted, at start-up and in the loop that takes \
    work; or exit, and let a supervisor restart the agent.";

pub const CHECK: Check = Check {
    judge: check,
    asked_by: |plan| (plan.expect.hung_after).and(Some("`hung_after` under [expect]")),
    judges_the_work: true,
};

fn check(run: &RunState) -> CheckOutcome {
    let hung = run.agents.iter().filter_map(|(name, agent)| {
        let (hit, since, seconds, what, cure) = match waiting(run, agent) {
            Some((hit, since, seconds)) => (hit, since, seconds, "waited for an answer", DEADLINES),
            None if agent.open_outage().is_none() => {
                // A long task looks the same, so only a stated limit makes it a finding.
                let limit = limit(run, f64::INFINITY);
                let Silence { hit, since, .. } = stopped_agent::stopped(run, name, agent)
                    .filter(|it| run.end() - it.since > limit)?;
                let what = "was answered, and then left the work to the others";
                (hit, since, run.end() - since, what, RETRY)
            }
            None => {
                let (hit, since) = silent(run, name, agent)?;
                let is_connected = agent.connections.iter().any(|it| it.outlasts(run.end()));
                let what = match is_connected && run.kind_of(hit).acts_on_processes() {
                    true => "was alive and did no more work",
                    false => "was alive and made no attempt to connect",
                };
                (hit, since, run.end() - since, what, RECONNECT)
            }
        };
        let finding = Finding {
            summary: format!(
                "{name} {what} for {seconds:.1} s from {}, after {}",
                clock(since),
                describe_hit(run, hit)
            ),
            agents: vec![name.clone()],
            at: Some(since),
            evidence: json!({ "agent": name, "state": what, "since": since, "seconds": seconds }),
            cure,
            ..Finding::default()
        };
        Some(finding.after(run, Some(hit)))
    });
    let mut outcome = recovery::outcome(run).with(hung);
    if let Some(why) = unfinished(run) {
        let way_out = match run.plan.expect.hung_after {
            Some(_) => "a longer `settle`, or a shorter `hung_after`",
            None => "a longer `settle`, or `hung_after` under [expect]",
        };
        outcome.doubt(why, way_out);
    }
    outcome
}

/// An agent that has not been stuck for long enough to call it hung, and has not come back either.
pub fn unfinished(run: &RunState) -> Option<String> {
    let end = run.end();
    let alive = run.agents.iter().filter(|(_, it)| it.gone.is_none());
    let waits = alive.flat_map(|(name, agent)| {
        let silenced =
            (agent.connections.iter()).filter(|it| it.hit.is_some_and(|hit| run.silences(hit)));
        silenced
            .filter_map(move |it| Some((name, it.waiting_at(end).filter(|&since| since < end)?)))
    });
    if let Some((name, since)) = waits.min_by(|a, b| a.1.total_cmp(&b.1)) {
        let seconds = end - since;
        return Some(format!(
            "{name} had not recovered when the run ended, and had waited {seconds:.1} s for an answer"
        ));
    }
    let mut agents = run.agents.iter();
    let stopped =
        agents.find_map(|(name, it)| Some((name, stopped_agent::stopped(run, name, it)?)));
    if let Some((name, silence)) = stopped {
        let seconds = end - silence.idle_since;
        return Some(format!(
            "{name} was answered after the hit, but showed no work for {seconds:.1} s while the others worked on"
        ));
    }
    let mut down = recovery::agents_that_are(run, Recovery::Down);
    let (name, _) = down.find(|(_, agent)| {
        let is_owed = |(_, hit)| must_come_back(run, agent, hit);
        // A server whose load has ended has no need of a connection.
        run.plan.health.is_none()
            && run.load.ended.is_none()
            && agent.open_outage().is_some_and(is_owed)
    })?;
    Some(format!("{name} had not recovered when the run ended"))
}

/// A client of another service may have given up on one call, and have no other to make.
fn must_come_back(run: &RunState, agent: &AgentState, hit: Hit) -> bool {
    let uses_database = agent.connections_to(chaos_ebpf::DATABASE).next().is_some();
    hit.is_on_database() && uses_database || run.plan.expect.hung_after.is_some()
}

fn limit(run: &RunState, default: f64) -> f64 {
    let stated = run.plan.expect.hung_after;
    stated.map_or(default, |limit| limit.as_secs_f64())
}

/// The hit, the start and the length of its longest wait, if that was too long.
fn waiting(run: &RunState, agent: &AgentState) -> Option<(Hit, f64, f64)> {
    let end = run.end();
    let waits = agent.connections.iter().filter_map(|connection| {
        let hit = connection.hit.filter(|&hit| run.silences(hit))?;
        let (since, seconds) = connection.longest_wait(end)?;
        let is_too_long = seconds > limit(run, LONGEST_WAIT)
            || run.plan.expect.hung_after.is_none()
                && agent.open_outage().is_some()
                && outlasts_the_fault(run, connection, hit);
        is_too_long.then_some((hit, since, seconds))
    });
    waits.max_by(|a, b| a.2.total_cmp(&b.2))
}

fn outlasts_the_fault(run: &RunState, connection: &Connection, hit: Hit) -> bool {
    let lifted = run.lifted(hit);
    connection.waiting_at(run.end()).is_some_and(|since| {
        // TCP's pause between retransmissions has grown to about the length of the silence.
        let pause = match run.kind_of(hit).withholds_acknowledgments() {
            true => (lifted - since).max(0.0),
            false => 0.0,
        };
        run.end() > lifted.max(since) + pause + GRACE
    })
}

/// The hit, and since when the agent has done nothing about it, if that is too long.
fn silent(run: &RunState, name: &str, agent: &AgentState) -> Option<(Hit, f64)> {
    let (outage, hit) = agent.open_outage().filter(|_| agent.gone.is_none())?;
    // A load need not send another request that takes the database.
    let may_rest = run.plan.load.is_some() && run.plan.expect.hung_after.is_none();
    if may_rest || !must_come_back(run, agent, hit) {
        return None;
    }
    let end = run.load.ended.unwrap_or(run.end());
    // A pool that closes an idle connection from before the hit is not trying to come back.
    let involved = || {
        (agent.connections_to(hit.service))
            .filter(|it| it.hit.is_some() || it.opened >= outage.from)
    };
    let is_in_shrunk_pool = pool_exhaustion::shrunk(run, name, agent).is_some();
    if is_in_shrunk_pool || involved().any(|it| it.outlasts(end)) {
        return None;
    }
    let last_sign = involved()
        .filter_map(Connection::ended)
        .filter(|&ended| ended <= end);
    // One that is frozen or starved cannot try.
    let could_try = match run.kind_of(hit).acts_on_processes() {
        true => run.way_clear(hit).max(outage.from),
        false => outage.from,
    };
    let since = last_sign.fold(could_try, f64::max);
    // One that was still backing off has a pause of its own to go by.
    let last_attempt = agent.attempts(hit, outage.from, end).last();
    let longest_pause = last_attempt.map_or(0.0, |last| last.opened - outage.from);
    (end - since > limit(run, LONGEST_SILENCE + 2.0 * longest_pause)).then_some((hit, since))
}
