//! One life cycle for the faults on connections, on processes and on the server.

mod hit;
mod process;
mod server;

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;

use self::process::ProcessFaults;
pub use self::process::{controller_for, require_controller};
use self::server::ServerFaults;
use super::agents::RunAgents;
use super::lease::Lease;
use super::log::Log;
use crate::experiment::{Dsn, Plan};
use crate::faults::Schedule;
use crate::kernel::Injector;
use crate::sandbox::Sandbox;

/// `fault` is an index into the plan's faults, and `round` counts its sweeps or pulses.
pub trait Fault<'run> {
    /// It may fire in this window, by a trigger or by [`Self::fire`].
    fn arm(
        &mut self,
        _: &mut Context<'_, 'run>,
        _fault: usize,
        _window: Range<Duration>,
        _round: u32,
    ) -> Result<()> {
        Ok(())
    }

    /// One sweep, or the start of one pulse.
    fn fire(&mut self, cx: &mut Context<'_, 'run>, fault: usize, round: u32) -> Result<()>;

    /// Undoes what these faults have done, or begins to.
    fn heal(&mut self, cx: &mut Context<'_, 'run>, faults: Range<usize>) -> Result<()>;

    /// At each turn of the loop, and by [`Self::next_due`].
    fn poll(&mut self, _: &mut Context<'_, 'run>) -> Result<()> {
        Ok(())
    }

    fn next_due(&self) -> Option<Duration> {
        None
    }
}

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

/// The kernel does the work, and keeps the state. A fault of another kind has a rule there too,
/// for its trigger or to pick connections by.
struct ConnectionFaults;

impl Fault<'_> for ConnectionFaults {
    fn arm(
        &mut self,
        cx: &mut Context,
        fault: usize,
        window: Range<Duration>,
        round: u32,
    ) -> Result<()> {
        cx.injector
            .switch_on(fault, window.start, window.end, round)
    }

    fn fire(&mut self, cx: &mut Context, fault: usize, round: u32) -> Result<()> {
        cx.injector.sweep(fault, round);
        Ok(())
    }

    fn heal(&mut self, cx: &mut Context, faults: Range<usize>) -> Result<()> {
        cx.injector.switch_off(faults)
    }
}

/// All of a run's faults.
pub struct Faults<'run> {
    connections: ConnectionFaults,
    pub server: ServerFaults<'run>,
    pub processes: ProcessFaults<'run>,
}

impl<'run> Faults<'run> {
    pub fn new(dsn: Option<Dsn>) -> Self {
        Self {
            connections: ConnectionFaults,
            server: ServerFaults::new(dsn),
            processes: ProcessFaults::default(),
        }
    }

    /// The rules come first, so that nothing fires while the rest is undone.
    fn each(&mut self, act: impl FnMut(&mut dyn Fault<'run>) -> Result<()>) -> Result<()> {
        let all: [&mut dyn Fault<'run>; 3] =
            [&mut self.connections, &mut self.server, &mut self.processes];
        all.into_iter().try_for_each(act)
    }
}

impl<'run> Fault<'run> for Faults<'run> {
    fn arm(
        &mut self,
        cx: &mut Context<'_, 'run>,
        fault: usize,
        window: Range<Duration>,
        round: u32,
    ) -> Result<()> {
        self.each(|it| it.arm(cx, fault, window.clone(), round))
    }

    fn fire(&mut self, cx: &mut Context<'_, 'run>, fault: usize, round: u32) -> Result<()> {
        match &cx.plan.faults[fault] {
            it if !it.is_timed_act() => self.connections.fire(cx, fault, round),
            it if it.kind.acts_on_processes() => self.processes.fire(cx, fault, round),
            _ => self.server.fire(cx, fault, round),
        }
    }

    fn heal(&mut self, cx: &mut Context<'_, 'run>, faults: Range<usize>) -> Result<()> {
        self.each(|it| it.heal(cx, faults.clone()))
    }

    fn poll(&mut self, cx: &mut Context<'_, 'run>) -> Result<()> {
        self.each(|it| it.poll(cx))
    }

    fn next_due(&self) -> Option<Duration> {
        let dues = [
            self.connections.next_due(),
            self.server.next_due(),
            self.processes.next_due(),
        ];
        dues.into_iter().flatten().min()
    }
}
