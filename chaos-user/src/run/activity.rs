//! Samples which agents use their connections, so that the checks can tell one that has stopped
//! from those that work on.

use std::collections::BTreeSet;
use std::time::Duration;

use super::faults::Context;
use crate::history::Event;
use crate::kernel::now;
use crate::target::AgentId;

/// Keeps the look-ups to a hundredth of the loop's time, however many connections there are.
const PAUSE_FOR_EACH_CONNECTION: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct ActivitySamples {
    latest: Duration,
    next_due: Duration,
}

pub fn sample(cx: &mut Context) {
    // An agent alone has no other to be compared with, but a comparison of the data waits out its pauses.
    let is_wanted = cx.plan.compare.is_some() || cx.agents.target.present().nth(1).is_some();
    let is_judged = !cx.log.run_state.is_injection && is_wanted;
    let (at, samples) = (now(), &mut cx.agents.activity);
    if !is_judged || at < samples.next_due || cx.injector.is_sweeping() {
        return;
    }
    let active = cx.injector.take_active_agents(samples.latest);
    samples.latest = at;
    samples.next_due = at + PAUSE_FOR_EACH_CONNECTION * active.connections as u32;
    if !active.sent.is_empty() || !active.waiting.is_empty() {
        let names = |ids: BTreeSet<AgentId>| ids.into_iter().map(|id| cx.agents.name(id)).collect();
        let (sent, waiting) = (names(active.sent), names(active.waiting));
        cx.log.record(Event::AgentsActive { sent, waiting });
    }
}
