//! What the checks are still waiting to see after the rollback.

use super::abandoned::abandoned;
use super::run_state::Hit;
use super::{
    RunState, backlog, exits, hung_agent, leaked_transaction, pool_exhaustion, prepared,
    retry_storm, stopped_agent, stuck_task,
};
use crate::history::TaskState;

/// Whether a verdict could still change by `deadline`, a time of the history.
pub fn is_worth_waiting(run: &RunState, deadline: f64) -> bool {
    tasks_are_open(run, deadline)
        || backends_are_open(run)
        || pools_are_short(run)
        || may_be_exiting(run)
        || retry_storm::awaits_everyday_pace(run)
        || hung_agent::unfinished(run).is_some()
        || stopped_agent::is_undecided(run, deadline)
        || awaits_work(run)
}

/// The queries of `[queue]` judge nothing until they have shown some work.
fn awaits_work(run: &RunState) -> bool {
    let (tasks, Some(queue)) = (&run.tasks, &run.plan.queue) else {
        return false;
    };
    let has_none_executed = tasks.executed.is_none_or(|(first, latest)| first == latest);
    let has_shown_none = queue.executions.is_some() && has_none_executed
        || queue.tasks.is_some() && tasks.finished == 0;
    has_shown_none && run.has_live_agent() || backlog::stopped_at(run).is_some()
}

/// An agent that gives up closes its connections first, and can take seconds more to exit.
fn may_be_exiting(run: &RunState) -> bool {
    const TIME_TO_EXIT: f64 = 5.0;
    /// For this long after a hit, an agent that gives up may still have the rest of its pool open.
    const TIME_TO_CLOSE_A_POOL: f64 = 3.0;
    let mut alive = run.agents.values().filter(|agent| agent.gone.is_none());
    alive.any(|agent| {
        let is_recent = |hit: &Hit| run.now < run.way_clear(*hit) + TIME_TO_EXIT;
        // A client that has recovered on another service may well hold no connection.
        let hit = agent
            .last_hit
            .filter(|hit| hit.is_on_database() || agent.open_outage().is_some());
        let may_be_winding_down = hit.is_some_and(|hit| {
            run.plan.target.selector.is_started()
                && run.kind_of(hit).ends_connections()
                && run.now < hit.at + TIME_TO_CLOSE_A_POOL
                && exits::has_a_pool(run, agent, hit, hit.at)
        });
        may_be_winding_down
            || hit.as_ref().is_some_and(is_recent)
                && !agent.connections.is_empty()
                && agent.connections.iter().all(|it| it.ended().is_some())
    })
}

/// Whether a task has been running since a hit, so that expiring leases could free it.
pub fn has_tasks_running_since_a_hit(run: &RunState) -> bool {
    !stuck_task::stuck_candidates(run).is_empty()
}

/// Whether one of those has taken too long to be merely still in progress.
pub fn has_overdue_tasks(run: &RunState) -> bool {
    let stuck_candidates = stuck_task::stuck_candidates(run);
    let mut dues = stuck_candidates.iter().filter_map(|it| it.overdue);
    dues.any(|due| run.tasks.sampled.is_some_and(|sampled| due <= sampled))
}

fn tasks_are_open(run: &RunState, deadline: f64) -> bool {
    let (tasks, Some(queue)) = (&run.tasks, &run.plan.queue) else {
        return false;
    };
    let Some(sampled) = tasks.sampled else {
        return false;
    };
    let last_change = run
        .rolled_back
        .into_iter()
        .chain(tasks.leases_expired)
        .fold(0.0, f64::max);
    let has_workers = run.has_live_agent();
    // Only its next run shows whether a task that was given back takes effect twice.
    let runs_again = tasks
        .unfinished
        .iter()
        .map(|id| &tasks.all[id])
        .any(|task| {
            let is_pending = task.state == Some(TaskState::Pending);
            (is_pending || task.claims > 1 && sampled - task.changed < 1.0)
                && run
                    .hits_between(None, task.first_claim_after, task.changed)
                    .next()
                    .is_some()
        });
    // Samples can miss a brief claim, but not the effect that it left.
    let runs_again = runs_again || tasks.due_to_run_again().next().is_some();
    let lingers = stuck_task::stuck_candidates(run).iter().any(|it| {
        let is_overdue = it.overdue.is_some_and(|due| due <= sampled);
        let outlasts_the_run = is_overdue && it.lease_over.is_some_and(|over| over > deadline);
        // Without a stated limit, whatever frees it gets all of the time that there is.
        let is_decided = it.is_stuck(sampled) && (queue.longest_task.is_some() || !has_workers);
        !outlasts_the_run && !is_decided
    });
    sampled < last_change || lingers || runs_again && has_workers
}

fn backends_are_open(run: &RunState) -> bool {
    let backends = &run.backends;
    let Some(sampled) = backends.sampled else {
        return false;
    };
    let still_runs = backends
        .current()
        .any(|holding| holding.backend.state == "active" && abandoned(run, holding).is_some());
    backends.is_blind()
        || prepared::is_too_soon(run)
        || prepared::pending(run).next().is_some()
        || still_runs
        || leaked_transaction::forgotten(run)
            .iter()
            .any(|it| it.due > sampled)
}

fn pools_are_short(run: &RunState) -> bool {
    let mut shrunk = run
        .agents
        .iter()
        .filter_map(|(name, agent)| pool_exhaustion::shrunk(run, name, agent));
    shrunk.any(|pool| pool.has_stood_still(run))
}
