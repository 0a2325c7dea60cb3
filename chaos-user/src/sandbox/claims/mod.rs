//! The settings that faults change on cgroups and processes, each in the journal first.

pub(super) mod claim;
mod isolation_cgroup;
pub(super) mod lock;
mod queue;
mod setting;

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result};

use self::claim::Claim;
pub use self::isolation_cgroup::true_home;
use self::queue::Queue;
pub use self::setting::Setting;
use super::locked;
use super::undo::Undo;
use super::undo_journal::{Journal, Ticket};
use crate::experiment::Signal;
use crate::sandbox::process::ProcessId;
use crate::target;

/// No method waits for a lock: see [`Queue::submit`].
pub struct Claims {
    journal: Journal,
    /// The controllers that the run has claimed, each after the id of its cgroup.
    controllers: Mutex<HashSet<(u64, String)>>,
    queue: Queue,
}

impl Claims {
    pub(super) fn new(journal: Journal) -> Self {
        Self {
            journal,
            controllers: Mutex::default(),
            queue: Queue::default(),
        }
    }

    pub fn holds(&self) -> Holds<'_> {
        let made = Vec::new();
        Holds { claims: self, made }
    }

    /// Whether [`Self::settled`] has anything to wait for, or to tell.
    pub fn are_pending(&self) -> bool {
        self.queue.needs_draining()
    }

    /// Gives `cgroup` the controller's files until the run ends, enabling it on the way down.
    pub fn enable_controller(&self, controller: &str, cgroup: &Path) -> Result<()> {
        let top = super::cgroup::Cgroup::at(cgroup).top();
        let above = cgroup.ancestors().skip(1);
        let above: Vec<_> = above.filter(|it| it.starts_with(top.path())).collect();
        for ancestor in above.into_iter().rev() {
            let id = ancestor.metadata().map_or(0, |found| found.ino());
            if locked(&self.controllers).insert((id, controller.into())) {
                let setting = Setting::Controller(controller.into());
                self.make(ancestor, setting, "+".into()).context(
                    "a cgroup that has processes of its own cannot give its children a controller",
                )?;
            }
        }
        Ok(())
    }

    /// Resolves once all that was set or released so far has taken effect. Gives a doubt if any of
    /// it came late or failed.
    pub async fn settled(&self) -> Option<String> {
        self.queue.drain().await
    }

    fn make(&self, cgroup: &Path, setting: Setting, value: String) -> Result<(Ticket, Claim)> {
        let claim = Claim::new(cgroup, setting, value)?;
        let ticket = self.journal.record(Undo::Claim(Box::new(claim.clone())))?;
        let queued = claim.clone();
        self.queue.submit(cgroup, move |wait| queued.make(wait))?;
        Ok((ticket, claim))
    }

    fn withdraw(&self, (ticket, claim): (Ticket, Claim)) -> Result<()> {
        let (journal, cgroup) = (self.journal.clone(), claim.cgroup.clone());
        let withdraw = move |wait| claim.withdraw(wait).map(|()| journal.done(ticket));
        self.queue.submit(cgroup.path(), withdraw)
    }
}

/// The claims of one firing on one victim. Dropping it without [`Holds::release`] leaves them to
/// the end of the run.
pub struct Holds<'run> {
    pub claims: &'run Claims,
    made: Vec<(Ticket, Claim)>,
}

impl Holds<'_> {
    /// A cgroup that has gone meanwhile is no error.
    pub fn set(&mut self, cgroup: &Path, setting: Setting, value: impl ToString) -> Result<()> {
        let made = self.claims.make(cgroup, setting, value.to_string())?;
        self.made.push(made);
        Ok(())
    }

    /// Sends a signal that stops the process, until it is released.
    pub fn stop(&mut self, process: &target::Process, home: &Path, signal: Signal) -> Result<()> {
        let setting = Setting::Stopped(ProcessId::of(process)?);
        self.set(&true_home(home), setting, signal.0)
    }

    /// Calls `between` after each, since many moves between cgroups can outlast the lease. Fails
    /// with the first that could not be undone. Those stay in the journal.
    pub fn release(self, mut between: impl FnMut()) -> Result<()> {
        let mut outcome = Ok(());
        for made in self.made.into_iter().rev() {
            outcome = outcome.and(self.claims.withdraw(made));
            between();
        }
        outcome
    }
}
