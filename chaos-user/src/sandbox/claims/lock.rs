//! A lock on a cgroup's claims, which is never waited for without end: lifting a fault matters
//! more than a rare race.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::sandbox::locked;

const LIMIT: Duration = Duration::from_millis(1500);
/// Shorter, since the holder may be the paused pgchaos whose faults the guardian is lifting.
const GUARDIANS_LIMIT: Duration = Duration::from_millis(300);

/// This process's limit, and when a wait last ran into it. The claims that follow such a wait at
/// once do not wait again.
static WAITING: Mutex<(Duration, Option<Instant>)> = Mutex::new((LIMIT, None));

/// Whether the calling thread may sleep. If not, what would have to fails with `WouldBlock`.
#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    No,
    Yes,
}

pub struct Lock(File);

impl Lock {
    pub fn use_guardians_limit() {
        locked(&WAITING).0 = GUARDIANS_LIMIT;
    }

    /// `None` if the cgroup is gone, or the lock could not be had in time.
    pub fn take(cgroup: &Path, wait: Wait) -> io::Result<Option<Self>> {
        let (limit, gave_up) = *locked(&WAITING);
        let is_hopeless = gave_up.is_some_and(|at| at.elapsed() < limit);
        let (Ok(folder), began) = (File::open(cgroup), Instant::now()) else {
            return Ok(None);
        };
        while folder.try_lock().is_err() {
            if wait == Wait::No {
                return Err(ErrorKind::WouldBlock.into());
            }
            if is_hopeless || began.elapsed() > limit {
                locked(&WAITING).1 = Some(Instant::now());
                return Ok(None);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(Some(Self(folder)))
    }
}

/// Closing would not do: a child that is being forked has a copy of the descriptor.
impl Drop for Lock {
    fn drop(&mut self) {
        let _closing_unlocks_too = self.0.unlock();
    }
}
