//! The faults on processes: whom a firing reaches.

mod act;
mod active;
mod restart_watch;
mod victims;

use std::collections::HashSet;
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use chaos_ebpf::{Chance, mix};

use self::act::inject;
pub use self::act::{controller_for, require_controller};
use self::active::ActiveFaults;
use self::restart_watch::RestartWatch;
use self::victims::Candidates;
use super::Context;
use super::hit::HitSubject;
use crate::experiment::{ProcessAct, Signal};
use crate::kernel::{Hit, now};
use crate::target::AgentId;

/// A started agent is hit as it starts; other newcomers, within about this.
const BETWEEN_SEARCHES: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct ProcessFaults<'run> {
    pulses: Vec<Pulse>,
    next_search: Duration,
    pub active: ActiveFaults<'run>,
    pub watch: RestartWatch,
}

/// One firing. While it lasts, it takes in the victims that appear.
struct Pulse {
    fault: usize,
    act: ProcessAct,
    seed: u64,
    /// Those that it has hit, or that its probability has spared.
    met: HashSet<String>,
    /// The cgroups that it holds as a whole.
    held: HashSet<u64>,
}

impl<'run> ProcessFaults<'run> {
    pub fn fire(
        &mut self,
        cx: &mut Context<'_, 'run>,
        fault: usize,
        round: u32,
        act: ProcessAct,
    ) -> Result<()> {
        let mut pulse = Pulse {
            act,
            fault,
            seed: mix(mix(cx.plan.seed, fault as u64), round.into()),
            met: HashSet::new(),
            held: HashSet::new(),
        };
        self.reach(cx, &mut pulse)?;
        let lasts = cx.plan.faults[fault].kind.lasts();
        self.pulses.extend(lasts.then_some(pulse));
        Ok(())
    }

    pub fn heal(&mut self, cx: &mut Context, faults: Range<usize>) -> Result<()> {
        self.pulses.retain(|pulse| !faults.contains(&pulse.fault));
        self.active.release(cx, |it| faults.contains(&it.fault))
    }

    pub fn poll(&mut self, cx: &mut Context<'_, 'run>) -> Result<()> {
        let now = now();
        self.active
            .release(cx, |it| it.until.is_some_and(|until| until <= now))?;
        if now >= self.next_search {
            self.next_search = now + BETWEEN_SEARCHES;
            self.reach_newcomers(cx)?;
        }
        Ok(())
    }

    /// Hits the victims that have appeared since the lasting faults fired.
    pub fn reach_newcomers(&mut self, cx: &mut Context<'_, 'run>) -> Result<()> {
        let mut pulses = std::mem::take(&mut self.pulses);
        let outcome = pulses.iter_mut().try_for_each(|it| self.reach(cx, it));
        self.pulses = pulses;
        outcome
    }

    /// The kernel holds a connection that has tripped a `kill` or a `freeze`. Gives the process
    /// that was hit.
    pub fn fire_on_trigger(&mut self, cx: &mut Context<'_, 'run>, hit: &Hit) -> Result<Vec<u32>> {
        let kind = &cx.plan.faults[hit.fault].kind;
        // A hit can be reported after its fault has lifted, with nothing left to lift it again.
        let is_over = cx.must_stop || cx.log.run_state.faults[hit.fault].ended.is_some();
        let agent = cx.agents.target.agent(hit.agent);
        let pids = || agent.current_pids();
        let holder = cx.injector.holder_of(hit.connection, pids);
        let victim = holder.and_then(|pid| Candidates::of(cx).process_of(hit.agent, pid));
        let victim = victim.filter(|_| kind.kills() || !is_over);
        let Some((victim, act)) = victim.zip(kind.process_act()) else {
            return Ok(Vec::new());
        };
        let mut holds = cx.sandbox.claims.holds();
        inject(cx, &act, &victim, &mut holds)?;
        match kind.kills() {
            true => self.watch.begin(cx, hit.fault, &victim),
            false => (self.active).add(cx, hit.fault, &victim, holds, false, Some(hit.at))?,
        }
        Ok(victim.pids())
    }

    /// Lets the lasting faults hit an exited agent again when it comes back.
    pub fn note_exit(&mut self, cx: &mut Context, id: AgentId) -> Result<()> {
        let agent = cx.agents.target.agent(id);
        // A started agent's cgroup is released, since no command can start in a frozen one.
        let is_started = cx.plan.target.selector.is_started();
        let cgroup = agent.cgroup.as_ref().filter(|_| is_started);
        for pulse in &mut self.pulses {
            if pulse.met.remove(&agent.name) {
                cgroup.iter().for_each(|it| _ = pulse.held.remove(&it.id));
            }
        }
        let released = cgroup.map(|_| id);
        self.active.note_exit(id);
        self.active
            .release(cx, |it| released.is_some() && it.agent == released)
    }

    fn reach(&mut self, cx: &mut Context<'_, 'run>, pulse: &mut Pulse) -> Result<()> {
        let fault = &cx.plan.faults[pulse.fault];
        let mut victims = Candidates::of(cx).for_fault(fault, &pulse.met)?;
        victims.retain(|victim| {
            let draw = pulse.met.len() as u64;
            pulse.met.insert(victim.name.clone())
                && Chance::of(fault.probability).comes_up(pulse.seed, draw)
        });
        if victims.is_empty() {
            return Ok(());
        }
        let connections = cx.injector.snapshot_connections();
        let at_work = connections.iter().filter(|it| it.is_at_work);
        let at_work: HashSet<AgentId> = at_work.map(|it| it.agent).collect();
        for victim in victims {
            cx.keep_lease()?;
            if cx.must_stop {
                break;
            }
            // Before the signal, since the kernel cuts only a connection that is open.
            if fault.kind.signal().is_some_and(Signal::asks_to_exit) {
                for own in connections
                    .iter()
                    .filter(|it| Some(it.agent) == victim.agent)
                {
                    cx.injector.end_if_withheld(pulse.fault, own);
                }
            }
            let mut holds = cx.sandbox.claims.holds();
            let whole = victim.cgroup.as_ref().map(|cgroup| cgroup.id);
            let is_held =
                fault.kind.holds_cgroups() && whole.is_some_and(|id| !pulse.held.insert(id));
            if !is_held && !inject(cx, &pulse.act, &victim, &mut holds)? {
                pulse.met.remove(&victim.name);
                continue;
            }
            let is_at_work = victim.agent.is_some_and(|agent| at_work.contains(&agent));
            match fault.kind.kills() {
                true => self.watch.begin(cx, pulse.fault, &victim),
                false => (self.active).add(cx, pulse.fault, &victim, holds, is_at_work, None)?,
            }
            let subject = HitSubject {
                is_outside: victim.agent.is_none(),
                pids: victim.pids(),
                name: victim.name,
                ..HitSubject::default()
            };
            let firing = cx.schedule.firing(pulse.fault, 0);
            subject.record_hit(cx, pulse.fault, firing);
        }
        // A victim may have been moved to a cgroup where its new sockets would go unseen.
        if pulse.act.controller().is_some() {
            cx.injector
                .follow(&mut cx.agents.target, cx.agents.own_cgroup.as_ref())?;
        }
        Ok(())
    }
}
