//! Wakes the run's loop for the kernel's events, and when something falls due.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use anyhow::Result;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::maps::Maps;

pub struct Wakers {
    /// tokio's own timers count in whole milliseconds, which would show in every `latency`.
    timer: TimerFd,
    watched: [AsyncFd<OwnedFd>; 3],
}

impl Wakers {
    pub fn new(maps: &Maps) -> Result<Self> {
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
        let watched = [watch(&maps.events)?, watch(&maps.segments)?, watch(&timer)?];
        Ok(Self { timer, watched })
    }

    /// The caller reads the rings to their ends before it waits again.
    pub async fn wait(&self, due: Option<Duration>) {
        if let Some(due) = due {
            // A time of zero would switch the timer off.
            let expiry = Expiration::OneShot(due.max(Duration::from_nanos(1)).into());
            let set = self.timer.set(expiry, TimerSetTimeFlags::TFD_TIMER_ABSTIME);
            set.expect("the descriptor and the time are valid");
        }
        let ready = tokio::select! {
            ready = self.watched[0].readable() => ready,
            ready = self.watched[1].readable() => ready,
            ready = self.watched[2].readable() => ready,
        };
        if let Ok(mut ready) = ready {
            ready.clear_ready();
        }
    }
}

fn watch(source: &impl AsFd) -> Result<AsyncFd<OwnedFd>> {
    let source = source.as_fd().try_clone_to_owned()?;
    // SAFETY: an owned descriptor stays open, and the same, until it is dropped.
    let watched = unsafe { AsyncFd::register_with_interest(source, Interest::READABLE) };
    Ok(watched.map_err(std::io::Error::from)?)
}
