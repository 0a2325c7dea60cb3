//! An agent left with fewer connections and no work done, or a server left with no free slot.

use chaos_ebpf::DATABASE;
use itertools::chain;
use serde_json::json;

use super::describe_hit::name_hit;
use super::run_state::{AgentState, Hit};
use super::{Check, CheckOutcome, Finding, RunState, recovery};
use crate::experiment::Kind;
use crate::history::clock;

/// How long the work must have stood still, or the server have been full.
const GRACE: f64 = 2.0;

pub struct Shrunk {
    before: usize,
    after: usize,
    hit: Hit,
    /// When it last worked or tried to connect.
    since: f64,
}

pub const CHECK: Check = Check {
    judge: check,
    asked_by: |_| None,
    judges_the_work: false,
};

fn check(run: &RunState) -> CheckOutcome {
    let pools = run.agents.iter().filter_map(|(name, agent)| {
        let pool = shrunk(run, name, agent).filter(|it| it.is_overdue(run))?;
        let (before, after, hit, since) = (pool.before, pool.after, pool.hit, pool.since);
        let seconds = run.end() - since;
        let finding = Finding {
            summary: format!(
                "{name} was left with {after} of its {before} connections after the {}, and for \
                 {seconds:.1} s neither worked nor tried to connect",
                name_hit(run, hit)
            ),
            agents: vec![name.clone()],
            at: Some(since),
            evidence: json!({
                "agent": name,
                "connections_before": before,
                "connections_after": after,
                "seconds": seconds,
            }),
            cure: "Give a connection's slot back on every path, errors included, and put a \
                   timeout on taking one from the pool.",
            ..Finding::default()
        };
        Some(finding.after(run, Some(hit)))
    });
    recovery::outcome(run).with(pools.chain(server_full(run)))
}

impl Shrunk {
    pub fn has_stood_still(&self, run: &RunState) -> bool {
        run.end() - self.since > GRACE / 4.0
    }

    fn is_overdue(&self, run: &RunState) -> bool {
        run.end() - self.since.max(run.rolled_back.unwrap_or(run.now)) >= GRACE
    }
}

/// A pool that refills only on demand is no finding, so there must be work that it leaves undone.
/// Only the database counts: clients of other services open and close connections as they go.
pub fn shrunk(run: &RunState, name: &str, agent: &AgentState) -> Option<Shrunk> {
    let hits_met = || agent.hits_met.iter().copied().filter(Hit::is_on_database);
    let (first, hit, end) = (hits_met().next()?, hits_met().next_back()?, run.end());
    let open_at = |at: f64| {
        let answered = agent
            .connections_to(DATABASE)
            .filter(|it| it.was_answered && it.opened < at);
        answered
            .filter(|it| it.ended().is_none_or(|ended| ended >= at))
            .count()
    };
    let (before, after) = (open_at(first.at).max(open_at(hit.at)), open_at(end));
    if agent.gone.is_some() || before < 2 || after >= before {
        return None;
    }
    let tasks = &run.tasks;
    let own_work = (tasks.last_work.iter())
        .filter_map(|(worker, &at)| (run.agent_called(worker) == Some(name)).then_some(at));
    let worked = own_work.reduce(f64::max).or(tasks.last_progress);
    let leaves_work =
        worked.is_some() && tasks.counts.pending > 0 && (after == 0 || tasks.counts.running == 0);
    let last_attempt = (agent.attempts(first, first.at, end).last()).map(|it| it.opened);
    // A server whose load has ended has no need of a connection.
    let is_cut_off = after == 0
        && run.load.ended.is_none()
        && (agent.open_outage()).is_some_and(|(it, _)| last_attempt.is_none_or(|at| at < it.from));
    let since = chain(worked, last_attempt).fold(hit.at, f64::max);
    (leaves_work || is_cut_off).then_some(Shrunk {
        before,
        after,
        hit,
        since,
    })
}

fn server_full(run: &RunState) -> Option<Finding> {
    let is_intended = run.plan.faults.iter().any(|it| it.kind == Kind::Exhaust);
    let (onset, sampled) = (run.onset()?, run.backends.sampled?);
    let (full, seconds) = run.backends.full.iter().find_map(|full| {
        let from = if is_intended {
            full.from.max(run.rolled_back?)
        } else {
            full.from
        };
        let seconds = full.until.unwrap_or(sampled) - from;
        (full.from > onset && seconds >= GRACE).then_some((full, seconds))
    })?;
    let hit = run.hit_to_blame(None, full.from)?;
    let finding = Finding {
        summary: format!(
            "all {} of the server's connection slots were taken for {seconds:.1} s from {}, after \
             the {}",
            full.slots,
            clock(full.from),
            name_hit(run, hit)
        ),
        at: Some(full.from),
        evidence: json!({ "slots": full.slots, "seconds": seconds }),
        cure: "Close a connection before replacing it, cap the pools, and set \
               idle_session_timeout or tcp_keepalives_idle so that the server drops dead ones.",
        ..Finding::default()
    };
    Some(finding.after(run, Some(hit)))
}
