//! What one firing of a fault has set on cgroups and processes, each part in the journal first.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};

use super::Sandbox;
use super::cgroup::Cgroup;
use super::claim::{Claim, is_gone};
use super::enclosure::true_home;
use super::process::Process;
use super::promise::Promise;
use super::setting::Setting;
use super::undo::Undo;
use crate::experiment::Signal;
use crate::target;

/// Dropping it without [`Holds::release`] leaves that to the end of the run.
pub struct Holds<'run> {
    pub sandbox: &'run Sandbox,
    promises: Vec<Promise>,
}

impl<'run> Holds<'run> {
    pub fn new(sandbox: &'run Sandbox) -> Self {
        Self {
            sandbox,
            promises: Vec::new(),
        }
    }

    /// A cgroup that has gone meanwhile is no error.
    pub fn set(&mut self, cgroup: &Path, setting: Setting, value: impl ToString) -> Result<()> {
        let name = setting.name();
        let claim = Claim::new(cgroup, setting, value.to_string())?;
        let promise = self.sandbox.promise(Undo::Claim(Box::new(claim.clone())))?;
        self.promises.push(promise);
        unless_gone(claim.make())
            .with_context(|| format!("cannot set {name} in {}", cgroup.display()))
    }

    /// Sends a signal that stops the process, until it is released.
    pub fn stop(&mut self, process: &target::Process, home: &Path, signal: Signal) -> Result<()> {
        let setting = Setting::Stopped(Process::of(process)?);
        self.set(&true_home(home), setting, signal.0)
    }

    /// Fails with the first that could not be undone. Those stay in the journal.
    pub fn release(self) -> Result<()> {
        let outcomes: Vec<_> = self.promises.into_iter().rev().map(Promise::keep).collect();
        outcomes.into_iter().collect()
    }
}

impl Sandbox {
    /// Gives `cgroup` the controller's files until the run ends, enabling it on the way down.
    pub fn enable_controller(&self, controller: &str, cgroup: &Path) -> Result<()> {
        let top = Cgroup::at(cgroup).top();
        let above = cgroup.ancestors().skip(1);
        let above: Vec<_> = above.filter(|it| it.starts_with(top.path())).collect();
        for ancestor in above.into_iter().rev() {
            let id = ancestor.metadata().map_or(0, |found| found.ino());
            if self.state().controllers.insert((id, controller.into())) {
                let setting = Setting::Controller(controller.into());
                Holds::new(self).set(ancestor, setting, "+").context(
                    "a cgroup that has processes of its own cannot give its children a controller",
                )?;
            }
        }
        Ok(())
    }
}

pub(super) fn unless_gone(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if is_gone(&error) { Ok(()) } else { Err(error) })
}
