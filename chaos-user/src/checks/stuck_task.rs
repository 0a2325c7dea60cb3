//! A task that is marked as running, and that nobody is working on or will take over.

use humantime::format_duration;
use itertools::chain;
use serde_json::json;

use super::coverage::needed_for_data;
use super::describe_hit::describe_hit;
use super::exits::{Cause, cause};
use super::outcome::A_DATABASE;
use super::run_state::{Hit, Task};
use super::words::{cases, distinct, one_or_many, some_of};
use super::{Check, CheckOutcome, Finding, RunState, Seen, backlog};
use crate::experiment::Queue;
use crate::history::{TaskState, clock, counted};

/// Without `longest_task`, a task may take this many times the longest that was seen to finish.
const TIMES_THE_LONGEST: f64 = 5.0;
/// The least that a task gets, and what others get to take over one that is free.
const GRACE: f64 = 2.0;
/// The server may still be at a claim when a fault cuts its connection, and commit it this much later.
const TIME_TO_CLAIM: f64 = 0.25;

/// A task that is still running under the claim that it had when a fault hit its owner.
pub struct StuckCandidate<'a> {
    id: &'a str,
    task: &'a Task,
    agent: Option<&'a str>,
    hit: Hit,
    owner_died: Option<f64>,
    /// When it has taken too long to be merely still in progress. `None` if nothing can tell.
    pub overdue: Option<f64>,
    /// When another worker has had its chance to take it over.
    pub lease_over: Option<f64>,
    /// Something shows that it is a long task, and not a forgotten one.
    is_known_to_be_long: bool,
}

impl StuckCandidate<'_> {
    pub fn is_stuck(&self, now: f64) -> bool {
        self.overdue.is_some_and(|due| due <= now) && self.lease_over.is_none_or(|over| over <= now)
    }
}

pub const CHECK: Check = Check {
    judge: check,
    asked_by: |plan| (plan.queue.as_ref()?.tasks.as_ref()).and(Some("`tasks` under [queue]")),
    judges_the_work: true,
};

fn check(run: &RunState) -> CheckOutcome {
    let Some(queue) = run.plan.queue.as_ref().filter(|it| it.tasks.is_some()) else {
        return CheckOutcome::skipped("`tasks` under [queue]");
    };
    let Some(now) = run.tasks.sampled else {
        return CheckOutcome::skipped(A_DATABASE);
    };
    let (stuck, others): (Vec<_>, Vec<_>) = stuck_candidates(run)
        .into_iter()
        .partition(|it| it.is_stuck(now));
    let (leased, in_progress): (Vec<_>, Vec<_>) = others
        .into_iter()
        .partition(|it| it.overdue.is_some_and(|due| due <= now));
    let ids = |tasks: &[StuckCandidate]| distinct(tasks.iter().map(|it| it.id));
    let mut outcome = evidence(run);
    backlog::judge(run, &mut outcome);
    let (in_progress, unsure): (Vec<_>, Vec<_>) = in_progress.into_iter().partition(|it| {
        let is_like_others =
            now - it.task.changed_after <= run.tasks.surely_longest_finished * TIMES_THE_LONGEST;
        run.only_slows(it.hit)
            || it.is_known_to_be_long
            || queue.longest_task.is_none() && is_like_others
    });
    if !unsure.is_empty() {
        outcome.doubt(
            format!("task {} had been running since a hit, and may be stuck", some_of(ids(&unsure))),
            match queue.longest_task {
                Some(_) => "a `settle` that outlasts `longest_task` and the time that `tasks` takes to answer",
                None => "`longest_task` under [queue], or a longer `settle`",
            },
        );
    }
    if !leased.is_empty() {
        outcome.notes.push(format!(
            "waiting for its lease when the run ended: task {}. To see what comes of it, give \
             `expire_leases` under [queue], or a longer `settle`",
            some_of(ids(&leased))
        ));
    }
    if !in_progress.is_empty() && queue.longest_task.is_none() {
        outcome.notes.push(format!(
            "still running since a hit, and assumed to be in progress: task {}. `longest_task` under \
             [queue] says when that is too long",
            some_of(ids(&in_progress))
        ));
    }
    if let Some(first) = stuck.iter().min_by(|a, b| a.hit.at.total_cmp(&b.hit.at)) {
        let cases = cases(&stuck, |it| {
            json!({
                "task": it.id,
                "owner": it.task.owner.as_deref(),
                "agent": it.agent,
                "owner_died_at": it.owner_died,
                "running_since": it.task.changed, "last_seen": now, "hit_at": it.hit.at,
            })
        });
        let tasks = ids(&stuck);
        let agents = (stuck.iter()).map(|it| it.agent.unwrap_or(run.agent_of(it.hit)));
        let finding = Finding {
            summary: one_or_many(&tasks, "tasks are stuck", tell(run, queue, first, now)),
            agents: distinct(agents),
            tasks,
            at: Some(first.task.changed.max(first.hit.at)),
            evidence: json!({ "tasks": cases }),
            cure: "Give each claim a lease that others take over when it runs out, and have a \
                   worker look for its own claims after it reconnects.",
            ..Finding::default()
        };
        outcome.findings.push(finding.after(run, Some(first.hit)));
    }
    outcome
}

fn evidence(run: &RunState) -> CheckOutcome {
    let tasks = &run.tasks;
    let running = tasks.counts.running;
    let seen = Seen::of(tasks.finished + running, |_| {
        let finished = counted(tasks.finished, "task");
        format!("{finished} finished, {running} running at the end")
    });
    let pending = counted(tasks.counts.pending, "task");
    let needs = match tasks.counts.pending {
        0 => "a row from `tasks` that is running or finishes; it gave none".into(),
        _ => format!("a task that is taken up; {pending} stayed pending"),
    };
    let is_stale = run.revision > 0 && tasks.sampled.is_some_and(|at| at < run.end());
    let needs_more = is_stale.then(|| "an answer from `tasks` at the end of the run".into());
    CheckOutcome::on(seen, needs).unless(needed_for_data(run).or(needs_more))
}

fn tell(run: &RunState, queue: &Queue, stuck: &StuckCandidate, now: f64) -> String {
    let owner = stuck.agent.or(stuck.task.owner.as_deref());
    let whose = match (owner, stuck.owner_died) {
        (Some(owner), Some(died)) => {
            format!(" under {owner}, which has been gone since {}", clock(died))
        }
        (None, Some(_)) => " with no worker left".into(),
        (Some(owner), None) => format!(" under {owner}"),
        (None, None) => String::new(),
    };
    let lease = match (run.tasks.leases_expired, queue.lease) {
        (Some(_), _) => ", though the leases were expired".into(),
        (None, Some(lease)) => format!(", beyond its lease of {}", format_duration(lease)),
        (None, None) => String::new(),
    };
    let (running, hit) = (now - stuck.task.changed, describe_hit(run, stuck.hit));
    let id = stuck.id;
    format!("task {id} has been running for {running:.1} s{whose}{lease}, after {hit}")
}

pub fn stuck_candidates(run: &RunState) -> Vec<StuckCandidate<'_>> {
    let (tasks, Some(queue)) = (&run.tasks, &run.plan.queue) else {
        return Vec::new();
    };
    let running = tasks.unfinished.iter().map(|id| (&**id, &tasks.all[id]));
    let running = running.filter(|(_, task)| task.state == Some(TaskState::Running));
    running
        .filter_map(|(id, task)| stuck_candidate(run, queue, id, task))
        .collect()
}

fn stuck_candidate<'a>(
    run: &'a RunState,
    queue: &Queue,
    id: &'a str,
    task: &'a Task,
) -> Option<StuckCandidate<'a>> {
    let reports = task.reports.as_deref();
    let by_owner = task.owner.as_ref().and_then(|it| run.agent_called(it));
    let agent = by_owner.or_else(|| run.agent_called(&reports?.last.agent));
    let owner_died = owner_died(run, task, agent);
    // What was left over from before the run is not this one's doing.
    if owner_died.is_some_and(|died| died < run.onset().unwrap_or(f64::MAX)) {
        return None;
    }
    let since_the_claim = run.hits_between(agent, task.changed_after - TIME_TO_CLAIM, f64::MAX);
    let hit = match run.most_harmful(since_the_claim) {
        Some(hit) => hit,
        None if exited_by_itself(run, agent) => return None,
        None => run.hit_to_blame(agent, owner_died?)?,
    };

    let usual =
        (run.tasks.longest_finished).map(|longest| (longest * TIMES_THE_LONGEST).max(GRACE));
    let has_died_since =
        |at| agent.is_some_and(|name| run.agents[name].exits.iter().any(|exit| exit.at > at));
    let is_known_to_be_long = owner_died.is_none()
        && (usual.is_some_and(|usual| hit.at - task.changed > usual)
            || reports
                .is_some_and(|reports| reports.in_progress && !has_died_since(reports.last.at)));
    let limit = (queue.longest_task.map(|longest| longest.as_secs_f64()))
        .or(usual.filter(|_| !is_known_to_be_long));
    let free_since = free_to_work(run, agent, hit).map(|since| since.max(task.changed));
    let overdue = match owner_died {
        Some(died) => Some(died + limit.map_or(GRACE, |limit| limit.min(GRACE))),
        None => free_since.zip(limit).map(|(since, limit)| since + limit),
    };
    // A heartbeat may have renewed the lease until the hit, or until its owner died.
    let renewed = task.changed.max(owner_died.unwrap_or(hit.at));
    let by_itself = queue.lease.map(|lease| renewed + lease.as_secs_f64());
    let runs_out = chain(by_itself, run.tasks.leases_expired).reduce(f64::min);
    let lease_over = runs_out.map(|at| at.max(run.rolled_back.unwrap_or(at)) + GRACE);
    Some(StuckCandidate {
        id,
        task,
        agent,
        hit,
        owner_died,
        overdue,
        lease_over,
        is_known_to_be_long,
    })
}

fn exited_by_itself(run: &RunState, agent: Option<&str>) -> bool {
    let Some(agent) = agent.map(|name| &run.agents[name]) else {
        return false;
    };
    agent.exits.last().is_some_and(|exit| {
        !exit.killed && exit.code.is_some() && !matches!(cause(run, agent, exit), Cause::Fault(_))
    })
}

fn owner_died(run: &RunState, task: &Task, agent: Option<&str>) -> Option<f64> {
    if let (Some(live), Some(owner)) = (&run.tasks.live_owners, task.owner.as_deref())
        && !live.contains(owner)
    {
        return Some(*run.tasks.dead_owners.get(owner).unwrap_or(&task.changed));
    }
    match agent {
        Some(name) => run.agents[name].gone,
        None => run.all_gone_at(),
    }
}

/// Since when nothing has kept the owner from the database. `None` while something does.
fn free_to_work(run: &RunState, agent: Option<&str>, hit: Hit) -> Option<f64> {
    let owners = (run.agents.iter())
        .filter(|(name, it)| agent.map_or(it.gone.is_none(), |agent| agent == *name));
    let mut since = run.way_clear(run.last_hit_before(agent, f64::MAX).unwrap_or(hit));
    for outage in owners.filter_map(|(_, owner)| owner.outages.last()) {
        since = since.max(outage.until?);
    }
    Some(since)
}
