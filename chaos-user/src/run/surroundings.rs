//! What befalls the host during a run that no fault asked for, and what it costs the verdict.

use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::Mode;
use super::session::Session;
use crate::history::counted;
use crate::kernel::now;
use crate::observe::ClockWatch;
use crate::sandbox::{Rivals, Sandbox};
use crate::target::Cgroup;

pub struct Surroundings {
    rivals: Rivals,
    /// As the other runs were last told.
    pids: Option<Vec<u32>>,
    cgroups: Vec<Cgroup>,
    clock: ClockWatch,
}

impl Surroundings {
    pub fn of(sandbox: &Sandbox) -> Self {
        Self {
            rivals: sandbox.rivals(),
            pids: None,
            cgroups: Vec::new(),
            clock: ClockWatch::default(),
        }
    }
}

impl Session<'_> {
    pub fn look_around(&mut self) {
        self.look_for_rivals();
        self.look_for_deleted_cgroups();
        let (before, date) = (
            now(),
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or(Duration::ZERO),
        );
        if let Some(step) = self
            .surroundings
            .clock
            .step(before..now(), date.as_secs_f64())
        {
            self.log.note(&format!(
                "this host's clock was stepped by {step:+.0} s. No fault or deadline follows it, nor do the history's times"
            ));
        }
    }

    pub fn count_losses(&mut self) -> Result<()> {
        self.look_around();
        let totals = self.injector.totals()?;
        if totals.lost_events > 0 {
            self.log.doubt(&format!(
                "the kernel's ring was full, and lost {}",
                counted(totals.lost_events, "event")
            ));
        }
        if totals.untracked > 0 {
            self.log.doubt(&format!(
                "the kernel's table was full, and left {} alone",
                counted(totals.untracked, "connection")
            ));
        }
        if totals.lost_segments > 0 {
            self.log.note(&format!(
                "{} found no room to be held, and waited for the server to send them again",
                counted(totals.lost_segments, "segment")
            ));
        }
        for doubt in self.injector.doubts_of_misses() {
            self.log.doubt(&doubt);
        }
        if let Some((count, cause)) = self.injector.unhidden() {
            self.log.doubt(&format!(
                "{} could not be kept half open as the fault asks, so both ends were ended: {cause}",
                counted(count, "connection")
            ));
        }
        Ok(())
    }

    /// One run's programs see what the other's drop, and let through what the other delivers.
    fn look_for_rivals(&mut self) {
        let Surroundings { rivals, pids, .. } = &mut self.surroundings;
        if pids
            .as_ref()
            .is_none_or(|pids| !self.roster.pids().eq(pids.iter().copied()))
        {
            let homes: Vec<_> = self
                .roster
                .homes()
                .into_iter()
                .map(|home| home.name)
                .collect();
            rivals.declare(pids.insert(self.roster.pids().collect()), &homes);
        }
        for run in rivals.met() {
            let text = format!(
                "the run {run} was aimed at the same agents, and one run's faults can undo or mimic another's; put them in one experiment"
            );
            match self.mode {
                Mode::Experiment => self.log.doubt(&text),
                Mode::Injection => self.log.note(&text),
            }
        }
    }

    fn look_for_deleted_cgroups(&mut self) {
        let (known, current) = (&mut self.surroundings.cgroups, self.roster.cgroups());
        if known != current {
            for cgroup in known.iter().filter(|cgroup| !cgroup.exists()) {
                self.log.note(&format!("the cgroup {cgroup} was deleted"));
            }
            *known = current.to_vec();
        }
    }
}
