//! Firings of the faults on processes: whom they reach, and what they hold until they lift.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use chaos_ebpf::{Chance, mix};

use super::victims::Victim;
use super::{Blow, afflict, controller_for};
use crate::experiment::Kind;
use crate::kernel::Hit;
use crate::run::session::Session;
use crate::sandbox::Holds;
use crate::target::AgentId;

/// One firing. While it lasts, it takes in the victims that appear.
pub struct Pulse {
    pub fault: usize,
    seed: u64,
    /// Those that it has hit, or that the dice have spared.
    met: HashSet<String>,
    /// The cgroups that it holds as a whole.
    held: HashSet<u64>,
}

/// A lasting fault's hold on one victim.
pub struct Grip<'run> {
    pub fault: usize,
    /// For a trigger's `hold`.
    pub until: Option<Duration>,
    agent: Option<AgentId>,
    halts: bool,
    is_tripped: bool,
    /// The agent had no work in hand, so it is well again as soon as it may run.
    is_unharmed: bool,
    holds: Holds<'run>,
}

impl<'run> Session<'run> {
    pub(super) fn begin_pulse(&mut self, fault: usize, round: u32) -> Result<()> {
        let mut pulse = Pulse {
            fault,
            seed: mix(mix(self.plan.seed, fault as u64), round.into()),
            met: HashSet::new(),
            held: HashSet::new(),
        };
        self.spread(&mut pulse)?;
        let lasts = self.plan.faults[fault].kind.lasts();
        self.acts.pulses.extend(lasts.then_some(pulse));
        Ok(())
    }

    /// Reaches the victims that have appeared since the lasting faults fired.
    pub fn spread_acts(&mut self) -> Result<()> {
        let mut pulses = std::mem::take(&mut self.acts.pulses);
        let outcome = pulses.iter_mut().try_for_each(|pulse| self.spread(pulse));
        self.acts.pulses = pulses;
        outcome
    }

    fn spread(&mut self, pulse: &mut Pulse) -> Result<()> {
        let fault = &self.plan.faults[pulse.fault];
        let mut victims = self.candidates(pulse.fault, &pulse.met)?;
        victims.retain(|victim| {
            let draw = pulse.met.len() as u64;
            pulse.met.insert(victim.name.clone())
                && Chance::of(fault.probability).comes_up(pulse.seed, draw)
        });
        if victims.is_empty() {
            return Ok(());
        }
        let connections = self.injector.glimpse();
        let at_work = connections.iter().filter(|it| it.is_at_work);
        let at_work: HashSet<AgentId> = at_work.map(|it| it.agent).collect();
        for victim in victims {
            // A great many take longer than the lease.
            self.stay_alive()?;
            if self.must_stop {
                break;
            }
            // Before the signal, since the kernel cuts only a connection that is open.
            if matches!(fault.kind, Kind::Kill { signal, .. } if signal.asks_to_exit()) {
                let own = connections
                    .iter()
                    .filter(|it| Some(it.agent) == victim.agent);
                own.for_each(|it| self.injector.end_if_withheld(pulse.fault, it));
            }
            let mut holds = Holds::new(self.sandbox);
            let whole = victim
                .cgroup
                .as_ref()
                .filter(|_| fault.kind.holds_cgroups());
            let is_held = whole.is_some_and(|cgroup| !pulse.held.insert(cgroup.id));
            if !is_held && !afflict(&fault.kind, &victim, &mut holds)? {
                pulse.met.remove(&victim.name);
                continue;
            }
            let is_at_work = victim.agent.is_some_and(|agent| at_work.contains(&agent));
            self.take_hold(pulse.fault, &victim, holds, is_at_work, None)?;
            let firing = self.schedule.firing(pulse.fault, 0);
            self.record_blow(pulse.fault, firing, Blow::on(&victim));
        }
        // A victim may have been moved to a cgroup where its new sockets would go unseen.
        if controller_for(&fault.kind).is_some() {
            self.injector
                .follow(&mut self.roster, self.own_cgroup.as_ref())?;
        }
        Ok(())
    }

    /// The kernel holds a connection that has tripped a `kill` or a `freeze`. Gives the process
    /// that was hit.
    pub fn trip_act(&mut self, hit: &Hit) -> Result<Vec<u32>> {
        let fault = &self.plan.faults[hit.fault];
        // A hit can be told after its fault has lifted, with nothing left to lift it again.
        let is_over = self.must_stop || self.log.story.faults[hit.fault].ended.is_some();
        let victim = self.tripper(hit.agent, hit.connection);
        let Some(victim) = victim.filter(|_| fault.kind.kills() || !is_over) else {
            return Ok(Vec::new());
        };
        let mut holds = Holds::new(self.sandbox);
        afflict(&fault.kind, &victim, &mut holds)?;
        self.take_hold(hit.fault, &victim, holds, false, Some(hit))?;
        Ok(victim.pids())
    }

    fn take_hold(
        &mut self,
        index: usize,
        victim: &Victim,
        holds: Holds<'run>,
        is_at_work: bool,
        trip: Option<&Hit>,
    ) -> Result<()> {
        let fault = &self.plan.faults[index];
        if fault.kind.kills() {
            self.begin_vigil(index, victim);
            return Ok(());
        }
        let halts = fault.kind.halts();
        let felled = victim.agent.filter(|_| halts || is_at_work);
        let was_well = felled.is_some_and(|agent| self.fell(agent));
        self.acts.grips.push(Grip {
            fault: index,
            until: trip.zip(fault.hold).map(|(hit, hold)| hit.at + hold),
            agent: victim.agent,
            halts,
            is_tripped: trip.is_some(),
            is_unharmed: was_well && !is_at_work,
            holds,
        });
        self.injector.expect_answers()
    }

    pub(super) fn let_go(&mut self, lifts: impl Fn(&Grip) -> bool) -> Result<()> {
        let lifted: Vec<_> = self.acts.grips.extract_if(.., |grip| lifts(grip)).collect();
        if lifted.is_empty() {
            return Ok(());
        }
        self.injector.expect_answers()?;
        for grip in lifted.into_iter().rev() {
            self.stay_alive()?;
            if let Err(error) = grip.holds.release() {
                self.log
                    .fail(&format!("the rollback is incomplete: {error:#}"));
            }
            if let Some(agent) = grip.agent.filter(|_| grip.is_unharmed) {
                let mut others = self.acts.grips.iter_mut();
                match others.find(|other| other.halts && other.agent == grip.agent) {
                    Some(other) => other.is_unharmed = true,
                    None => self.revive(agent, grip.is_tripped),
                }
            }
        }
        Ok(())
    }

    /// Whether the agent stands still, so that an answer which reaches its socket shows nothing.
    /// The one that a trigger withheld does count, once the agent can read it.
    pub fn absorbs_answer(&mut self, agent: AgentId, is_on_hit_connection: bool) -> bool {
        let mut grips = self.acts.grips.iter_mut();
        let grip = grips.find(|grip| grip.halts && grip.agent == Some(agent));
        grip.map(|grip| grip.is_unharmed |= grip.is_tripped && is_on_hit_connection)
            .is_some()
    }

    /// Lets the lasting faults meet an exited agent anew when it comes back.
    pub fn loosen_grips_on(&mut self, id: AgentId) -> Result<()> {
        let agent = self.roster.agent(id);
        // Starting a command in a frozen cgroup would block the run's loop.
        let cgroup = agent.cgroup.as_ref().filter(|_| self.swarm.is_some());
        for pulse in &mut self.acts.pulses {
            if pulse.met.remove(&agent.name) {
                cgroup.iter().for_each(|it| _ = pulse.held.remove(&it.id));
            }
        }
        let own = self.acts.grips.iter_mut().filter(|it| it.agent == Some(id));
        own.for_each(|grip| grip.is_unharmed = false);
        let is_started = cgroup.is_some();
        self.let_go(|grip| is_started && grip.agent == Some(id))
    }
}
