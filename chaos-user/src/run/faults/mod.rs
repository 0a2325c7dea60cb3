//! One life cycle (arm, fire, heal, poll) for the faults on connections, on processes and on the server.

mod hit;
mod process;
mod server;

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;

pub use self::hit::HitSubject;
use self::process::ProcessFaults;
pub use self::process::{controller_for, require_controller};
use self::server::ServerFaults;
pub use self::server::require_privileges;
use super::agents::RunAgents;
use super::lease::Lease;
use super::log::Log;
use crate::experiment::{Behaviour, Dsn, Plan};
use crate::faults::Schedule;
use crate::kernel::Injector;
use crate::sandbox::Sandbox;

/// What a fault works with, for the length of one call.
pub struct Context<'a, 'run> {
    pub plan: &'run Plan,
    pub sandbox: &'run Sandbox,
    pub log: &'a mut Log,
    pub injector: &'a mut Injector,
    pub agents: &'a mut RunAgents,
    /// It numbers the firings.
    pub schedule: &'a mut Schedule,
    pub lease: &'a mut Lease,
    /// No more victims may be hit.
    pub must_stop: bool,
    pub has_failed: bool,
}

impl Context<'_, '_> {
    /// For work that can outlast the lease.
    pub fn keep_lease(&mut self) -> Result<()> {
        self.must_stop |= !self.lease.keep(self.injector, self.sandbox)?;
        Ok(())
    }

    /// For where an error cannot be passed up: the run is rolled back, and exits 5.
    pub fn fail_on<T>(&mut self, outcome: Result<T>) -> Option<T> {
        if let Err(error) = &outcome {
            self.log.fail(&format!("{error:#}"));
            (self.must_stop, self.has_failed) = (true, true);
        }
        outcome.ok()
    }
}

/// All of a run's faults. Those on connections have their state in the kernel. `fault` is an index
/// into the plan's faults, and `round` counts its sweeps or pulses.
pub struct Faults<'run> {
    pub server: ServerFaults<'run>,
    pub processes: ProcessFaults<'run>,
}

impl<'run> Faults<'run> {
    pub fn new(dsn: Option<Dsn>) -> Self {
        let (server, processes) = (ServerFaults::new(dsn), ProcessFaults::default());
        Self { server, processes }
    }

    /// It may fire in this window, by a trigger or by [`Self::fire`]. An act has a rule in the
    /// kernel too, for its trigger or to pick connections by.
    pub fn arm(
        &self,
        cx: &mut Context,
        fault: usize,
        window: Range<Duration>,
        round: u32,
    ) -> Result<()> {
        let Range { start, end } = window;
        cx.injector.switch_on(fault, start, end, round)
    }

    /// One sweep, or the start of one pulse.
    pub fn fire(&mut self, cx: &mut Context<'_, 'run>, fault: usize, round: u32) -> Result<()> {
        let is_timed = cx.plan.faults[fault].is_timed_act();
        match cx.plan.faults[fault].kind.behaviour() {
            Behaviour::OnProcesses(act) if is_timed => {
                self.processes.fire(cx, fault, round, act)?
            }
            Behaviour::OnServer(act) if is_timed => self.server.fire(cx, fault, round, act),
            _ => cx.injector.sweep(fault, round),
        }
        Ok(())
    }

    /// Undoes what these faults have done, or begins to.
    pub fn heal(&mut self, cx: &mut Context, faults: Range<usize>) -> Result<()> {
        // The rules come first, so that nothing fires while the rest is undone.
        cx.injector.switch_off(faults.clone())?;
        self.server.heal(faults.clone());
        self.processes.heal(cx, faults)
    }

    /// At each turn of the loop, and by [`Self::next_due`].
    pub fn poll(&mut self, cx: &mut Context<'_, 'run>) -> Result<()> {
        self.processes.poll(cx)
    }

    pub fn next_due(&self) -> Option<Duration> {
        let (active, watch) = (&self.processes.active, &self.processes.watch);
        active.next_due().into_iter().chain(watch.next_due()).min()
    }
}
