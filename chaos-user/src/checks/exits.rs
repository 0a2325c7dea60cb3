//! Whether a fault is why an agent exited. Some agents exit by themselves now and then.

use super::RunState;
use super::run_state::{AgentState, Exit, Hit};

/// An agent that gives up may need the database once more, to sign off. One that uses it for longer
/// than this, or connects this many times over, has gone on with its work.
const TIME_TO_SIGN_OFF: f64 = 1.0;
/// The same for an agent with a pool, whose other connections are answered while it shuts down.
const TIME_TO_SIGN_OFF_WITH_A_POOL: f64 = 5.0;
const CONNECTIONS_TO_SIGN_OFF: usize = 2;

#[derive(Clone, Copy)]
pub enum Cause {
    Fault(Hit),
    /// It came after a fault, and nothing ties it to one.
    Unknown,
    /// It came before any fault, or as such an exit did.
    Own,
}

pub fn cause(run: &RunState, agent: &AgentState, exit: &Exit) -> Cause {
    let is_unprovoked = |exit: &Exit| run.onset().is_none_or(|onset| exit.at < onset);
    let has_precedent = || {
        let mut exits = run.agents.values().flat_map(|agent| &agent.exits);
        exits.any(|it| (it.code, it.signal) == (exit.code, exit.signal) && is_unprovoked(it))
    };
    if is_unprovoked(exit) || exit.had_recovered && has_precedent() {
        return Cause::Own;
    }
    let before = agent.hits_met.iter().rev().filter(|hit| hit.at <= exit.at);
    let recent = before.take_while(|&&hit| !went_on(run, agent, hit, exit));
    let hit = run.most_harmful(recent.copied());
    let unannounced = || run.hit_under_way(exit.at);
    hit.or_else(unannounced)
        .map_or(Cause::Unknown, Cause::Fault)
}

/// Whether a connection from before the hit was spared, and still open `at` that time.
pub fn has_a_pool(run: &RunState, agent: &AgentState, hit: Hit, at: f64) -> bool {
    agent.connections_to(hit.service).any(|it| {
        let is_spared = it.hit.is_none_or(|own| run.only_slows(own));
        is_spared && it.opened < hit.at && it.outlasts(at)
    })
}

fn went_on(run: &RunState, agent: &AgentState, hit: Hit, exit: &Exit) -> bool {
    let Some(recovered) = agent.recovery_after(hit.at).filter(|&at| at <= exit.at) else {
        return false;
    };
    let clear = recovered.max(run.way_clear(hit));
    let (mut let_go, mut in_turn) = (clear, 0);
    let connections = agent.connections.iter();
    for connection in connections.filter(|it| it.was_answered && it.opened <= exit.at) {
        // A pool's connections overlap, and count as one.
        in_turn += usize::from(connection.opened > let_go);
        let_go = let_go.max(connection.ended().unwrap_or(exit.at).min(exit.at));
    }
    let allowed = if has_a_pool(run, agent, hit, recovered) {
        TIME_TO_SIGN_OFF_WITH_A_POOL
    } else {
        TIME_TO_SIGN_OFF
    };
    let_go - clear > allowed || in_turn > CONNECTIONS_TO_SIGN_OFF
}
