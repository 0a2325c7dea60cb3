//! Who was seen to come back from the faults. That is the evidence of the checks on agents.

use super::run_state::{AgentState, Recovery};
use super::words::some_of;
use super::{CheckOutcome, RunState, Seen, stopped_agent};
use crate::experiment::Kind;
use crate::history::counted;

const AN_AGENT_THAT_CAME_BACK: &str =
    "an agent that gets an answer after a hit; give the agents work to do, or a longer `settle`";

/// The start of the outcome of a check on how agents recover.
pub fn outcome(run: &RunState) -> CheckOutcome {
    let back = agents_that_are(run, Recovery::Back);
    let back = back.filter(|(name, agent)| stopped_agent::stopped(run, name, agent).is_none());
    let (agents, hits) = back.fold((0_u64, 0), |(agents, hits), (_, agent)| {
        (agents + 1, hits + agent.hits_met.len() as u64)
    });
    let by_answers = Seen::of(agents, |agents| {
        let from = (hits > 0).then(|| format!(" from {}", counted(hits, "hit")));
        counted(agents, "agent") + " came back" + &from.unwrap_or_default()
    });
    let by_health = || {
        Seen::of(u64::from(run.passes_health_check()), |_| {
            "the health check passed after the rollback".into()
        })
    };
    let by_victims = || {
        let victims = run.faults.iter().flat_map(|fault| &fault.victims);
        let back = victims.filter(|it| it.came_back_after.is_some());
        Seen::of(back.count(), |count| {
            counted(count, "victim") + " came back"
        })
    };
    let seen = by_answers.or_else(by_health).or_else(by_victims);
    CheckOutcome::on(seen, AN_AGENT_THAT_CAME_BACK)
}

/// Why a run cannot hold when no check has judged its work. A `kill` with no supervisor ends the
/// work on purpose.
pub fn nothing_judged(run: &RunState) -> Option<String> {
    let names = |recovery| some_of(agents_that_are(run, recovery).map(|(name, _)| name));
    let (left, idle) = (names(Recovery::Left), names(Recovery::Idle));
    let what = if !left.is_empty() {
        format!("{left} exited after a hit, with no answer since")
    } else if !idle.is_empty() {
        format!("{idle} sent nothing after a hit")
    } else if !names(Recovery::Killed).is_empty() {
        return None;
    } else {
        "no agent was seen to come back".into()
    };
    Some(format!(
        "nothing judged the work: {what}. Give `tasks` or `executions` under [queue], `no_rows` under [expect], or agents that go on working"
    ))
}

/// A read-only session still answers, so its answers are no sign that its agent's writes work.
pub fn kept_demoted_sessions(run: &RunState) -> Option<String> {
    let demotions = run.hits.iter().map(|it| it.hit);
    let mut demotions = demotions.filter(|&hit| *run.kind_of(hit) == Kind::Demote);
    let kept = demotions.find(|&hit| {
        let agent = run.agents.get(run.agent_of(hit));
        let mut sessions = agent
            .into_iter()
            .flat_map(|it| it.connections_to(hit.service));
        sessions.all(|it| it.opened < hit.at)
            || run
                .connection_of(hit)
                .is_some_and(|it| it.outlasts(run.lifted(hit)))
    })?;
    Some(format!(
        "{} kept a session that the demote had turned read-only, and nothing judged whether its writes failed. Give [compare], `tasks` or `executions` under [queue], or `no_rows` or `command` under [expect]",
        run.agent_of(kept)
    ))
}

pub fn agents_that_are(
    run: &RunState,
    recovery: Recovery,
) -> impl Iterator<Item = (&String, &AgentState)> {
    let agents = run.agents.iter();
    agents.filter(move |(_, agent)| agent.recovery() == Some(recovery))
}
