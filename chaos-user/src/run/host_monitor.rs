//! What happens on the host during a run that no fault asked for, and what it costs the verdict.

use std::time::SystemTime;

use super::Mode;
use super::log::Log;
use crate::kernel::now;
use crate::observe::ClockWatch;
use crate::sandbox::{ConcurrentRuns, Sandbox};
use crate::target::{Cgroup, TargetAgents};

pub struct HostMonitor {
    mode: Mode,
    other_runs: ConcurrentRuns,
    /// As the other runs were last told.
    pids: Option<Vec<u32>>,
    cgroups: Vec<Cgroup>,
    clock: ClockWatch,
}

impl HostMonitor {
    pub fn new(sandbox: &Sandbox, mode: Mode) -> Self {
        Self {
            mode,
            other_runs: sandbox.concurrent_runs(),
            pids: None,
            cgroups: Vec::new(),
            clock: ClockWatch::default(),
        }
    }

    pub fn look(&mut self, target: &TargetAgents, log: &mut Log) {
        self.look_for_other_runs(target, log);
        if self.cgroups != target.cgroups() {
            for cgroup in self.cgroups.iter().filter(|cgroup| !cgroup.exists()) {
                log.note(&format!("the cgroup {cgroup} was deleted"));
            }
            self.cgroups = target.cgroups().to_vec();
        }
        let (before, date) = (now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        if let Some(step) = self.clock.step(before..now(), date.as_secs_f64()) {
            log.note(&format!(
                "this host's clock was stepped by {step:+.0} s. No fault or deadline follows it, nor do the history's times"
            ));
        }
    }

    /// One run's programs see what the other's drop, and let through what the other delivers.
    fn look_for_other_runs(&mut self, target: &TargetAgents, log: &mut Log) {
        let pids = Vec::from_iter(target.pids());
        if self.pids.as_ref() != Some(&pids) {
            let homes: Vec<_> = target.homes().into_iter().map(|home| home.name).collect();
            self.other_runs.declare(self.pids.insert(pids), &homes);
        }
        for run in self.other_runs.met() {
            let text = format!(
                "the run {run} was aimed at the same agents, and one run's faults can undo or mimic another's; put them in one experiment"
            );
            match self.mode {
                Mode::Experiment => log.doubt(&text),
                Mode::Injection => log.note(&text),
            }
        }
    }
}
