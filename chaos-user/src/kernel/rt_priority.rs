//! Lets the run's loop answer a trigger at once, however busy the cores are.
//!
//! No niceness would do. Each Postgres backend has a session, and so a scheduling group, of its
//! own, and the loop would wait out their time slices.

/// Gives this thread the lowest real-time priority. What it starts does not inherit that.
#[derive(Default)]
pub struct RtPriority {
    is_raised: bool,
    is_forbidden: bool,
}

impl RtPriority {
    /// Does nothing if the host forbids it, or the user has chosen a policy.
    pub fn raise(&mut self) {
        // SAFETY: the call takes only a number.
        let is_ordinary = || unsafe { libc::sched_getscheduler(0) } == libc::SCHED_OTHER;
        if !self.is_raised && !self.is_forbidden && is_ordinary() {
            self.is_raised = set_policy(libc::SCHED_FIFO | libc::SCHED_RESET_ON_FORK, 1);
            self.is_forbidden = !self.is_raised;
        }
    }

    pub fn lower(&mut self) {
        if std::mem::take(&mut self.is_raised) {
            set_policy(libc::SCHED_OTHER, 0);
        }
    }
}

impl Drop for RtPriority {
    fn drop(&mut self) {
        self.lower();
    }
}

fn set_policy(policy: i32, sched_priority: i32) -> bool {
    // SAFETY: the call only reads the parameters.
    unsafe { libc::sched_setscheduler(0, policy, &libc::sched_param { sched_priority }) == 0 }
}
