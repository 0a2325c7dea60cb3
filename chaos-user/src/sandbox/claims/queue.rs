//! Keeps waits for a claim's lock off the thread that renews the lease.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::watch;

use super::lock::Wait;
use crate::sandbox::worker::Worker;

/// The history has a change at the time when it was asked for, so a longer delay is a doubt.
const TOLERATED_DELAY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Queue {
    worker: Worker,
    backlog: watch::Sender<Backlog>,
}

#[derive(Default)]
struct Backlog {
    pending: usize,
    doubt: Option<String>,
}

impl Queue {
    /// Makes a change to `cgroup` at once if that takes no waiting, and else on another thread,
    /// where a failure becomes a doubt. Either way, changes are made in the order of these calls.
    pub fn submit(
        &self,
        cgroup: &Path,
        change: impl Fn(Wait) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let kind = |error: &anyhow::Error| error.downcast_ref().map(io::Error::kind);
        if self.backlog.borrow().pending == 0 {
            match change(Wait::No) {
                Err(error) if kind(&error) == Some(ErrorKind::WouldBlock) => {}
                result => return result,
            }
        }
        let late = format!(
            "a fault began or ended later than the history says, as another process kept the cgroup {} locked or busy; run it again",
            cgroup.display()
        );
        let (backlog, asked) = (self.backlog.clone(), Instant::now());
        let job = move || {
            let doubt = match change(Wait::Yes) {
                Ok(()) => (asked.elapsed() > TOLERATED_DELAY).then_some(late),
                Err(error) => Some(format!("{error:#}")),
            };
            backlog.send_modify(|backlog| {
                backlog.pending -= 1;
                backlog.doubt = backlog.doubt.take().or(doubt);
            });
        };
        self.backlog.send_modify(|backlog| backlog.pending += 1);
        self.worker.run(job);
        Ok(())
    }

    pub fn needs_draining(&self) -> bool {
        let backlog = self.backlog.borrow();
        backlog.pending > 0 || backlog.doubt.is_some()
    }

    /// Resolves once every change has been made, and gives the first doubt since the last call.
    pub async fn drain(&self) -> Option<String> {
        let mut backlog = self.backlog.subscribe();
        let _we_hold_the_sender = backlog.wait_for(|it| it.pending == 0).await.is_ok();
        self.backlog.send_replace(Backlog::default()).doubt
    }
}

#[cfg(test)]
mod tests {
    use super::super::lock::Lock;
    use super::*;
    use std::sync::mpsc;

    #[tokio::test]
    async fn a_change_that_meets_a_held_lock_and_those_after_it_leave_the_callers_thread() {
        let (queue, folder) = (Queue::default(), tempfile::tempdir().unwrap());
        let ((sender, made), caller) = (mpsc::channel(), std::thread::current().id());
        let submit = |number: u8| {
            let (path, sender) = (folder.path().to_owned(), sender.clone());
            let change = move |wait| {
                let _lock = Lock::take(&path, wait)?;
                Ok(sender.send((number, std::thread::current().id() == caller))?)
            };
            queue.submit(folder.path(), change).unwrap();
        };
        submit(1);
        let held = Lock::take(folder.path(), Wait::No).unwrap();
        (2..=3).for_each(submit);
        drop(held);
        queue.drain().await;
        submit(4);
        let on_callers_thread = [(1, true), (2, false), (3, false), (4, true)];
        assert!(made.try_iter().eq(on_callers_thread));
    }
}
