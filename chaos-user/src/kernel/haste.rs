//! Lets the run's loop answer a trigger at once, however busy the cores are.
//!
//! No niceness would do. Each Postgres backend has a session, and so a scheduling group, of its
//! own, and the loop would wait out their time slices.

use super::injector::Injector;
use crate::experiment::When;
use crate::faults::{Behaviour, behaviour};

/// The thread has the lowest real-time priority until this is dropped. What it starts has not.
pub struct Haste(());

impl Injector {
    /// Raises the priority while a trigger is waiting to end a connection, unless there is work
    /// enough to hog a core.
    pub fn hurry(&mut self) {
        let is_awaited = self.faults.iter().enumerate().any(|(index, fault)| {
            self.switch.active >> index & 1 != 0
                && fault.trigger.when != When::Now
                && matches!(behaviour(fault), Behaviour::End(_))
        });
        if !is_awaited || self.has_backlog || self.is_sweeping() {
            self.relax();
        } else if self.haste.is_none() {
            self.haste = Haste::begin();
        }
    }

    /// Call it before work that takes long and can wait.
    pub fn relax(&mut self) {
        self.haste = None;
    }
}

impl Haste {
    /// `None` if the host forbids it, or the user has chosen a policy.
    fn begin() -> Option<Self> {
        // SAFETY: the call takes only a number.
        let is_ordinary = unsafe { libc::sched_getscheduler(0) } == libc::SCHED_OTHER;
        let is_raised = is_ordinary && set_policy(libc::SCHED_FIFO | libc::SCHED_RESET_ON_FORK, 1);
        is_raised.then(|| Self(()))
    }
}

impl Drop for Haste {
    fn drop(&mut self) {
        set_policy(libc::SCHED_OTHER, 0);
    }
}

fn set_policy(policy: i32, sched_priority: i32) -> bool {
    // SAFETY: the call only reads the parameters.
    unsafe { libc::sched_setscheduler(0, policy, &libc::sched_param { sched_priority }) == 0 }
}
