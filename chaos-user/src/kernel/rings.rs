//! Reads the kernel's ring buffers, and wakes the run's loop for them and for what falls due.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use anyhow::Result;
use chaos_ebpf::{Event, Firing};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::programs::{Programs, Ring};

/// The most work between two turns of the run's loop, which must renew the lease on time.
const SEGMENTS_A_TURN: usize = 256;

pub struct Rings {
    events: Ring,
    segment_ring: Ring,
    /// Diverted segments that wait for the events before them to be read.
    pub segments: Vec<(Event, Vec<u8>)>,
    /// Reading stopped short of a ring's end.
    pub has_backlog: bool,
    /// tokio's own timers count in whole milliseconds, which would show in every `latency`.
    timer: TimerFd,
    watched: [AsyncFd<OwnedFd>; 3],
}

impl Rings {
    pub fn new(programs: &mut Programs) -> Result<Self> {
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
        let events = programs.take_ring("EVENTS")?;
        let segment_ring = programs.take_ring("SEGMENTS")?;
        let watched = [
            watch(&*events.borrow())?,
            watch(&*segment_ring.borrow())?,
            watch(&timer)?,
        ];
        Ok(Self {
            watched,
            events,
            segment_ring,
            segments: Vec::new(),
            has_backlog: false,
            timer,
        })
    }

    /// With the text of its statement, if it has one.
    pub fn next_event(&mut self) -> Option<(Event, Option<String>)> {
        let mut ring = self.events.borrow_mut();
        let bytes = ring.next()?;
        Some((read(&bytes), statement_in(&bytes)))
    }

    /// True if there may be more.
    pub fn read_segments(&mut self) -> bool {
        let mut ring = self.segment_ring.borrow_mut();
        while self.segments.len() < SEGMENTS_A_TURN {
            let Some(bytes) = ring.next() else {
                return false;
            };
            let event = read(&bytes);
            let payload = bytes[size_of::<Event>()..][..event.captured as usize].to_vec();
            self.segments.push((event, payload));
        }
        true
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

pub fn watch(source: &impl AsFd) -> Result<AsyncFd<OwnedFd>> {
    let source = source.as_fd().try_clone_to_owned()?;
    // SAFETY: an owned descriptor stays open, and the same, until it is dropped.
    let watched = unsafe { AsyncFd::register_with_interest(source, Interest::READABLE) };
    Ok(watched.map_err(std::io::Error::from)?)
}

fn read(bytes: &[u8]) -> Event {
    bytemuck::pod_read_unaligned(&bytes[..size_of::<Event>()])
}

fn statement_in(bytes: &[u8]) -> Option<String> {
    let firing: Firing = bytemuck::try_pod_read_unaligned(bytes).ok()?;
    let text = String::from_utf8_lossy(firing.statement.as_bytes());
    // The text may have been cut inside a character.
    let text = text.trim_end_matches(char::REPLACEMENT_CHARACTER).trim();
    (!text.is_empty()).then(|| text.to_owned())
}
