//! The faults that pgchaos does itself, to processes and to the server.
//!
//! A kind is one file, and one line in [`afflict`] or in [`perform`].

mod chore;
mod command;
mod exhaust;
mod freeze;
mod grips;
mod kill;
mod limit;
mod memory;
mod restart;
mod terminate;
mod throttle;
mod victims;
mod vigils;
mod witness;

use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use self::chore::{Chore, Chores};
use self::grips::{Grip, Pulse};
pub use self::limit::{controller_for, require_controller};
use self::victims::Victim;
use self::vigils::Vigil;
use self::witness::Blow;
use super::session::Session;
use crate::experiment::{Dsn, Kind};
use crate::kernel::now;
use crate::sandbox::Holds;

/// A started agent is met as it starts; other newcomers, within about this.
const BETWEEN_SPREADS: Duration = Duration::from_millis(100);

/// Does a fault to one victim's processes. False if that has to wait.
fn afflict(kind: &Kind, victim: &Victim, holds: &mut Holds) -> Result<bool> {
    match *kind {
        Kind::Kill { signal, .. } => kill::send(victim, signal, holds),
        Kind::Freeze { .. } => freeze::freeze(victim, holds),
        Kind::Throttle { cpu } => throttle::throttle(victim, cpu, holds),
        Kind::Memory { limit } => memory::squeeze(victim, limit, holds),
        _ => Ok(false),
    }
}

/// One firing of a fault that takes time, from its start until all of it is undone.
fn perform<'run>(kind: &'run Kind, chore: Chore<'run>) -> LocalBoxFuture<'run, Result<()>> {
    match kind {
        Kind::Terminate => terminate::terminate(chore).boxed_local(),
        Kind::Restart { run } => restart::restart(chore, run.as_deref()).boxed_local(),
        Kind::Exhaust => exhaust::exhaust(chore).boxed_local(),
        Kind::Command { run, undo } => command::run(chore, run, undo.as_deref()).boxed_local(),
        _ => async { Ok(()) }.boxed_local(),
    }
}

#[derive(Default)]
pub struct Acts<'run> {
    pub dsn: Option<Dsn>,
    pulses: Vec<Pulse>,
    grips: Vec<Grip<'run>>,
    vigils: Vec<Vigil>,
    next_look: Duration,
    next_spread: Duration,
    pub chores: Chores<'run>,
}

impl Acts<'_> {
    pub fn next_due(&self) -> Option<Duration> {
        let look = (!self.vigils.is_empty()).then_some(self.next_look);
        let ends = self.grips.iter().filter_map(|grip| grip.until);
        ends.chain(look).min()
    }
}

impl Session<'_> {
    /// One sweep, or the start of one pulse.
    pub fn fire_act(&mut self, fault: usize, round: u32) -> Result<()> {
        self.injector.relax();
        if self.swarm.is_none() {
            self.take_census()?;
        }
        // The target may just have grown to include what the guards refuse.
        if self.must_stop {
            Ok(())
        } else if self.plan.faults[fault].kind.acts_on_processes() {
            self.begin_pulse(fault, round)
        } else {
            self.begin_chore(fault, round);
            Ok(())
        }
    }

    /// Undoes what these faults have done. Their chores may take a while yet.
    pub fn lift_acts(&mut self, lifts: impl Fn(usize) -> bool) -> Result<()> {
        self.acts.pulses.retain(|pulse| !lifts(pulse.fault));
        self.acts.chores.lift(&lifts);
        self.let_go(|grip| lifts(grip.fault))
    }

    pub fn attend_to_acts(&mut self) -> Result<()> {
        let now = now();
        self.let_go(|grip| grip.until.is_some_and(|until| until <= now))?;
        if now >= self.acts.next_spread {
            self.acts.next_spread = now + BETWEEN_SPREADS;
            self.spread_acts()?;
        }
        self.keep_vigils()
    }
}
