//! What the lasting faults hold on their victims until they lift.

use std::time::Duration;

use anyhow::Result;

use super::victims::Victim;
use crate::run::faults::Context;
use crate::sandbox::Holds;
use crate::target::AgentId;

#[derive(Default)]
pub struct ActiveFaults<'run>(Vec<Active<'run>>);

/// One fault on one victim.
pub struct Active<'run> {
    pub fault: usize,
    /// For a trigger's `hold`.
    pub until: Option<Duration>,
    pub agent: Option<AgentId>,
    halts: bool,
    is_tripped: bool,
    /// The agent had no work in progress, so it is well again as soon as it may run.
    is_unharmed: bool,
    holds: Holds<'run>,
}

impl<'run> ActiveFaults<'run> {
    /// `tripped` is when a trigger fired it.
    pub(super) fn add(
        &mut self,
        cx: &mut Context,
        index: usize,
        victim: &Victim,
        holds: Holds<'run>,
        is_at_work: bool,
        tripped: Option<Duration>,
    ) -> Result<()> {
        let fault = &cx.plan.faults[index];
        let halts = fault.kind.halts();
        let hindered = victim.agent.filter(|_| halts || is_at_work);
        let was_well = hindered.is_some_and(|agent| cx.agents.mark_unhealthy(agent, cx.log));
        self.0.push(Active {
            fault: index,
            until: tripped.zip(fault.hold).map(|(at, hold)| at + hold),
            agent: victim.agent,
            halts,
            is_tripped: tripped.is_some(),
            is_unharmed: was_well && !is_at_work,
            holds,
        });
        cx.injector.expect_answers()
    }

    pub fn release(&mut self, cx: &mut Context, lifts: impl Fn(&Active) -> bool) -> Result<()> {
        let lifted: Vec<_> = self.0.extract_if(.., |it| lifts(it)).collect();
        if lifted.is_empty() {
            return Ok(());
        }
        cx.injector.expect_answers()?;
        for active in lifted.into_iter().rev() {
            cx.keep_lease()?;
            // The next renewal reports a failure of these, which must not leave a claim behind.
            if let Err(error) = active.holds.release(|| drop(cx.keep_lease())) {
                let text = format!("the rollback is incomplete: {error:#}");
                cx.log.fail(&text);
            }
            if let Some(agent) = active.agent.filter(|_| active.is_unharmed) {
                match self.halting(agent) {
                    Some(other) => other.is_unharmed = true,
                    None => cx.agents.mark_healthy(agent, active.is_tripped, cx.log),
                }
            }
        }
        Ok(())
    }

    /// Whether the agent stands still, so that an answer which reaches its socket shows nothing.
    /// The one that a trigger withheld does count, once the agent can read it.
    pub fn absorbs_answer(&mut self, agent: AgentId, is_on_hit_connection: bool) -> bool {
        let halting = self.halting(agent);
        halting
            .map(|it| it.is_unharmed |= it.is_tripped && is_on_hit_connection)
            .is_some()
    }

    pub(super) fn note_exit(&mut self, agent: AgentId) {
        let own = self.0.iter_mut().filter(|it| it.agent == Some(agent));
        own.for_each(|it| it.is_unharmed = false);
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.0.iter().filter_map(|it| it.until).min()
    }

    fn halting(&mut self, agent: AgentId) -> Option<&mut Active<'run>> {
        let mut halting = self.0.iter_mut().filter(|it| it.halts);
        halting.find(|it| it.agent == Some(agent))
    }
}
