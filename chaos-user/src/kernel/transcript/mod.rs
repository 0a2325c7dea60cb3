//! Learns the agents' statements from copies of their connections' plaintext.
//!
//! Only normal forms and the databases' names are kept. Parameters, rows and passwords are skipped unread.

mod conversation;
#[cfg(test)]
mod counts_tests;
mod forecast;
#[cfg(test)]
mod fuzz;
mod log;
mod recorder;
mod statement;
mod stream;
mod tags;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::time::Duration;

use chaos_ebpf::{Excerpt, UprobeSite};

use self::conversation::Conversation;
pub use self::log::{LoggedStatement, LoggedTransaction, StatementLog};
use self::recorder::Recorder;
use super::now;
use super::programs::Ring;
use crate::history::{Sighting, StatementStats};

/// The most work between two turns of the run's loop.
const EXCERPTS_A_TURN: usize = 8192;

pub struct Transcript {
    ring: Ring,
    conversations: HashMap<u64, Conversation>,
    closed: Vec<u64>,
    recorder: Recorder,
    began: Duration,
}

impl Transcript {
    pub(super) fn new(ring: Ring, collapses_lists: bool) -> Self {
        Self {
            ring,
            conversations: HashMap::new(),
            closed: Vec::new(),
            recorder: Recorder::new(collapses_lists),
            began: now(),
        }
    }

    pub(super) fn read(&mut self) {
        self.recorder.now = (now() - self.began).as_secs_f64();
        self.recorder.heard.seconds = self.recorder.now;
        let mut ring = self.ring.borrow_mut();
        for _ in 0..EXCERPTS_A_TURN {
            let Some(entry) = ring.next() else {
                for cookie in self.closed.drain(..) {
                    let closed = self.conversations.remove(&cookie);
                    closed.into_iter().for_each(|it| it.end(&mut self.recorder));
                }
                return;
            };
            let (excerpt, bytes) = entry.split_at(size_of::<Excerpt>());
            let excerpt: Excerpt = bytemuck::pod_read_unaligned(excerpt);
            self.recorder.heard.in_the_agent |= excerpt.site == UprobeSite::AGENT;
            self.conversations.entry(excerpt.session).or_default().hear(
                &excerpt,
                &bytes[..excerpt.captured as usize],
                &mut self.recorder,
            );
        }
    }

    pub(super) fn note_hit(&mut self) {
        self.recorder.has_hit = true;
    }

    /// Its last bytes may still be in the ring.
    pub(super) fn note_closed(&mut self, cookie: u64) {
        self.closed.push(cookie);
    }

    pub(super) fn take_log(&mut self) -> (StatementLog, Vec<Sighting>) {
        (self.conversations.drain()).for_each(|(_, it)| it.end(&mut self.recorder));
        let log = std::mem::take(&mut self.recorder.log);
        (log, self.heard().statements.clone())
    }

    pub fn heard(&self) -> &StatementStats {
        &self.recorder.heard
    }

    /// How long no new statement has appeared. `None` before the first.
    pub fn quiet_for(&self) -> Option<Duration> {
        let newest = self.heard().statements.last()?;
        Some(Duration::from_secs_f64(self.recorder.now - newest.first_at))
    }
}
