//! An agent that was answered after a hit, and then stopped working.
//!
//! Silence alone shows nothing: an idle worker may only listen, or poll slowly. So it counts only
//! beside another copy of the command that keeps sending, or a queue that others keep taking from.

use super::RunState;
use super::run_state::{AgentState, Hit, Recovery};
use crate::history::TaskState;

/// No agent is expected to send more often than this.
const SHORTEST_PAUSE: f64 = 1.0;
/// Requests that span less than this may be a timer's, in an agent that does no work.
const SHORTEST_WORK: f64 = 1.0;
/// An agent that is silent for so many of its usual pauses has stopped.
const PAUSES_MISSED: f64 = 3.0;
/// One that is silent for no more than so many keeps its pace.
const PAUSES_KEPT: f64 = 1.5;
/// Without a longer `longest_task`: how long after its recovery an agent that has stopped may still
/// finish what it had begun. A later silence is not laid to the hit.
const TIME_TO_WIND_DOWN: f64 = 5.0;

pub struct Silence {
    pub hit: Hit,
    /// The agent's last sign of life.
    pub since: f64,
    /// The same, passing over requests that were too brief to show work.
    pub idle_since: f64,
    is_after_brief_requests: bool,
}

/// The agent's silence, if it has stopped.
pub fn stopped(run: &RunState, name: &str, agent: &AgentState) -> Option<Silence> {
    let is_overdue = |it: &Silence| run.end() > due(agent, it.idle_since, 0.0);
    let silence = silence(run, name, agent).filter(is_overdue)?;
    let [oldest, .., newest] = run.tasks.last_takings;
    let others_took_tasks =
        oldest > silence.since && newest > due(agent, silence.since, 0.0) && is_a_worker(run, name);
    let others_work_on = || {
        let pause = pause_of_others_at_work(run, name);
        pause.is_some_and(|pause| run.end() > due(agent, silence.idle_since, pause))
    };
    (others_took_tasks || others_work_on()).then_some(silence)
}

/// Whether an agent has yet to be seen to work on, and could be found to have stopped by `deadline`.
pub fn is_undecided(run: &RunState, deadline: f64) -> bool {
    run.agents.iter().any(|(name, agent)| {
        silence(run, name, agent).is_some_and(|it| {
            let is_due = |pause| due(agent, it.idle_since, pause) < deadline;
            it.is_after_brief_requests && pause_of_others_at_work(run, name).is_some_and(is_due)
        })
    })
}

/// `None` unless the agent has recovered, and has worked for no more than a short time since.
fn silence(run: &RunState, name: &str, agent: &AgentState) -> Option<Silence> {
    let is_back = agent.gone.is_none() && agent.recovery() == Some(Recovery::Back);
    if !is_back || run.plan.health.is_some() {
        return None;
    }
    let hit = *agent.hits_met.iter().rfind(|&&hit| !run.only_slows(hit))?;
    let recovered = agent.recovery_after(hit.at)?;
    let pace = &agent.pace;
    let since = (pace.last_request?.max(pace.last_wait)).max(recovered);
    let longest = pace.longest_pause_since_outage.clone();
    let pause = longest.filter(|it| it.end - it.start > PAUSES_MISSED * SHORTEST_PAUSE);
    let pause = (pause.filter(|it| it.end > recovered)).unwrap_or(run.way_clear(hit)..recovered);
    let is_after_brief_requests = since < pause.end + SHORTEST_WORK;
    let silence = Silence {
        hit,
        since,
        idle_since: if is_after_brief_requests {
            pause.start.min(since)
        } else {
            since
        },
        is_after_brief_requests,
    };
    let longest_task = run.plan.queue.as_ref().and_then(|it| it.longest_task);
    let winding_down = TIME_TO_WIND_DOWN.max(longest_task.unwrap_or_default().as_secs_f64());
    let follows_the_hit = silence.idle_since < recovered + winding_down;
    (follows_the_hit && !may_be_in_a_task(run, name, &silence)).then_some(silence)
}

/// When a silence becomes too long for the agent, and for others that pause as long as `pause`.
fn due(agent: &AgentState, since: f64, pause: f64) -> f64 {
    // A pause that it has made only once may be the very one in question.
    let [_, second_longest] = agent.pace.longest_pauses;
    since + PAUSES_MISSED * second_longest.max(pause).max(SHORTEST_PAUSE)
}

/// The shortest usual pause among those that still take tasks, or are copies and keep their pace.
fn pause_of_others_at_work(run: &RunState, name: &str) -> Option<f64> {
    let is_kept = |last: f64, pause: f64| run.end() - last <= PAUSES_KEPT * pause;
    let [oldest, .., newest] = run.tasks.last_takings;
    if oldest > 0.0 && is_kept(newest, SHORTEST_PAUSE) && is_a_worker(run, name) {
        return Some(SHORTEST_PAUSE);
    }
    if !run.plan.target.selector.is_started() {
        return None;
    }
    let pauses = run.agents.iter().filter_map(|(other, copy)| {
        let pause = copy.pace.longest_pauses[0].max(SHORTEST_PAUSE);
        let is_well = other != name && copy.gone.is_none() && copy.open_outage().is_none();
        (is_well && is_kept(copy.pace.last_request?, pause)).then_some(pause)
    });
    pauses.reduce(f64::min)
}

/// A target of running processes may include some that only add tasks.
fn is_a_worker(run: &RunState, name: &str) -> bool {
    let mut owners = run.tasks.last_work.keys();
    run.plan.target.selector.is_started() || owners.any(|it| run.agent_called(it) == Some(name))
}

/// Whether a task that may be its own has been running since it fell silent. `stuck-task` judges that.
fn may_be_in_a_task(run: &RunState, name: &str, silence: &Silence) -> bool {
    let mut unfinished = run.tasks.unfinished.iter().map(|id| &run.tasks.all[id]);
    unfinished.any(|task| {
        let owner = task.owner.as_ref().and_then(|it| run.agent_called(it));
        task.state == Some(TaskState::Running)
            && task.changed_after <= silence.since
            && owner.is_none_or(|owner| owner == name)
    })
}
