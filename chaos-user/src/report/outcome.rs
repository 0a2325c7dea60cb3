//! What came of one fault, in a clause.

use itertools::Itertools;

use crate::checks::{RunState, Victim, distinct, some_of};
use crate::experiment::Kind;
use crate::history::counted;

/// Such as `fired 2 times, on agent-1, agent-3; all 4 came back, within 0.12 s`.
pub fn outcome(run_state: &RunState, index: usize) -> String {
    let (kind, state) = (&run_state.plan.faults[index].kind, &run_state.faults[index]);
    let fired = format!("fired {}", counted(state.firings.len() as u64, "time"));
    let connections = counted(state.connections, "connection");
    let whom = match kind {
        kind if kind.acts_on_processes() && state.hits > 0 => {
            let hits = run_state.hits.iter().filter(|it| it.hit.fault == index);
            let agents = distinct(hits.map(|hit| hit.agent.as_str()));
            format!(", on {}", some_of(agents))
        }
        Kind::Exhaust => format!(", and turned {connections} away"),
        Kind::Command { .. } => String::new(),
        kind if kind.raises() => String::new(),
        kind if kind.acts_on_processes() => String::new(),
        _ => format!(", on {connections}"),
    };
    let comebacks = comebacks(&state.victims, !kind.kills());
    let comebacks = comebacks.map(|comebacks| format!("; {comebacks}"));
    format!("{fired}{whom}{}", comebacks.unwrap_or_default())
}

fn comebacks(victims: &[Victim], is_server: bool) -> Option<String> {
    let returns = victims.iter().filter_map(|it| it.came_back_after);
    let (back, slowest) = (returns.clone().count(), returns.fold(0.0, f64::max));
    let is_down =
        |it: &&Victim| it.came_back_after.is_none() && (is_server || it.ended_after.is_some());
    let down = victims.iter().filter(is_down).count();
    let survived = victims.len() - back - down;
    let who = |count: usize| match count {
        _ if is_server => "the server".into(),
        _ if victims.len() == 1 => "it".into(),
        all if all == victims.len() => format!("all {all}"),
        some => some.to_string(),
    };
    let when = if back == 1 { "after" } else { "within" };
    let parts = [
        (back, format!("came back {when} {slowest:.2} s")),
        (down, "did not come back".into()),
        (survived, "lived on".into()),
    ];
    let parts = parts.iter().filter(|(count, _)| *count > 0);
    let mut parts = parts.map(|(count, what)| format!("{} {what}", who(*count)));
    Some(parts.join(", ")).filter(|text| !text.is_empty())
}
