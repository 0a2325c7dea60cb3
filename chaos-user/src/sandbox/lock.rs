//! A lock on a cgroup's claims, which is never waited for without end: lifting a fault matters
//! more than a rare race.

use std::fs::File;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Within the lease.
const PATIENCE: Duration = Duration::from_millis(1500);
/// The holder may be the very pgchaos whose standing still the guardian is making up for.
const GUARDIANS_PATIENCE: Duration = Duration::from_millis(300);

static WAITING: Mutex<Waiting> = Mutex::new(Waiting {
    patience: PATIENCE,
    gave_up: None,
});

#[derive(Clone, Copy)]
struct Waiting {
    patience: Duration,
    /// After a wait in vain, the claims that follow at once do not wait again.
    gave_up: Option<Instant>,
}

pub struct Lock(File);

impl Lock {
    pub fn be_brief() {
        waiting().patience = GUARDIANS_PATIENCE;
    }

    /// `None` if the cgroup is gone, or the lock could not be had in time.
    pub fn take(cgroup: &Path) -> Option<Self> {
        let Waiting { patience, gave_up } = *waiting();
        let is_hopeless = gave_up.is_some_and(|at| at.elapsed() < patience);
        let (folder, began) = (File::open(cgroup).ok()?, Instant::now());
        while folder.try_lock().is_err() {
            if is_hopeless || began.elapsed() > patience {
                waiting().gave_up = Some(Instant::now());
                return None;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Some(Self(folder))
    }
}

/// Closing would not do: a child that is being forked has a copy of the descriptor.
impl Drop for Lock {
    fn drop(&mut self) {
        let _closing_unlocks_too = self.0.unlock();
    }
}

fn waiting() -> MutexGuard<'static, Waiting> {
    WAITING.lock().unwrap_or_else(PoisonError::into_inner)
}
