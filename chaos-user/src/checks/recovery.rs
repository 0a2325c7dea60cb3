//! Who was seen to come back from the faults. That is the evidence of the checks on agents.

use super::story::{AgentStory, Standing};
use super::words::some_of;
use super::{Outcome, Seen, Story};
use crate::history::counted;

const AN_AGENT_THAT_CAME_BACK: &str =
    "an agent that gets an answer after a hit; give the agents work to do, or a longer `settle`";

/// The start of the outcome of a check on how agents recover.
pub fn outcome(story: &Story) -> Outcome {
    let back = with_standing(story, Standing::Back);
    let (agents, hits) = back.fold((0_u64, 0), |(agents, hits), (_, agent)| {
        (agents + 1, hits + agent.strikes.len() as u64)
    });
    let by_answers = Seen::of(agents, |agents| match hits {
        0 => format!("{} came back", counted(agents, "agent")),
        _ => format!(
            "{} came back from {}",
            counted(agents, "agent"),
            counted(hits, "hit")
        ),
    });
    let by_health = || {
        Seen::of(u64::from(story.passes_health_check()), |_| {
            "the health check passed after the rollback".into()
        })
    };
    let by_victims = || {
        let victims = story.faults.iter().flat_map(|fault| &fault.victims);
        let back = victims.filter(|it| it.came_back_after.is_some());
        Seen::of(back.count(), |count| {
            format!("{} came back", counted(count, "victim"))
        })
    };
    let seen = by_answers.or_else(by_health).or_else(by_victims);
    Outcome::on(seen, AN_AGENT_THAT_CAME_BACK)
}

/// Why a run cannot hold when no check has judged its work. A `kill` with no supervisor ends the
/// work on purpose.
pub fn nothing_judged(story: &Story) -> Option<String> {
    let names = |standing| -> Vec<String> {
        let agents = with_standing(story, standing);
        agents.map(|(name, _)| name.clone()).collect()
    };
    let (left, idle) = (names(Standing::Left), names(Standing::Idle));
    let what = if !left.is_empty() {
        format!(
            "{} exited after a hit, with no answer since",
            some_of(&left)
        )
    } else if !idle.is_empty() {
        format!("{} sent nothing after a hit", some_of(&idle))
    } else if !names(Standing::Killed).is_empty() {
        return None;
    } else {
        "no agent was seen to come back".into()
    };
    Some(format!(
        "nothing judged the work: {what}. Give `tasks` or `executions` under [queue], `no_rows` under [expect], or agents that go on working"
    ))
}

pub fn with_standing(
    story: &Story,
    standing: Standing,
) -> impl Iterator<Item = (&String, &AgentStory)> {
    let agents = story.agents.iter();
    agents.filter(move |(_, agent)| agent.standing() == Some(standing))
}
