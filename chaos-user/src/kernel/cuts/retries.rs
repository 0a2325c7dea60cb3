//! Tries a cut again until it has worked, and ends the connection by force if it never does.

use std::time::Duration;

use chaos_ebpf::Control;

use super::{Cuts, is_open};
use crate::faults::{Cut, Remains};
use crate::kernel::half_open::HalfOpen;
use crate::kernel::notice::{Hit, Notice};

/// The waits between tries double from a millisecond, to about half a second in all.
pub const TRIES: u32 = 9;

/// The most work between two turns of the run's loop.
const TRIES_A_TURN: usize = 2048;

impl Cuts {
    pub fn poll(&mut self, now: Duration) {
        self.retry_due(now);
        // A sweep has the loop to itself.
        if self.batched.is_empty() {
            self.confirmations.poll(now, &mut self.notices);
        }
    }

    fn retry_due(&mut self, now: Duration) {
        for _ in 0..TRIES_A_TURN {
            let Some(&(_, cookie)) = self.timers.first().filter(|(due, _)| *due <= now) else {
                return;
            };
            self.reschedule(cookie, None);
            if self.entries[&cookie].finished {
                self.close(cookie);
            } else {
                self.try_again(cookie, now);
            }
        }
    }

    pub(super) fn try_again(&mut self, cookie: u64, now: Duration) {
        let Some(entry) = self.entries.get(&cookie) else {
            return;
        };
        match (entry.tries > 0).then(|| entry.connection.state()) {
            Some(Ok(None)) => return self.note_closed(cookie, now),
            Some(Ok(Some(state))) if entry.cut.is_some() && !is_open(state) => {
                return self.finish(cookie, now);
            }
            _ => {}
        }
        if self.has_lapsed {
            return self.close(cookie);
        }
        if entry.tries == TRIES {
            return self.fall_back(cookie, "forged packets do not reach its socket", now);
        }
        let rule = entry.fault as u8;
        let control = match entry.hit {
            None => Control::Cut { rule },
            Some(_) => Control::Report,
        };
        match entry.connection.send_control(control, self.token) {
            Ok(()) => self.plan_retry(cookie, now),
            Err(error) => self.fall_back(cookie, &error.to_string(), now),
        }
    }

    pub(super) fn plan_retry(&mut self, cookie: u64, now: Duration) {
        let entry = self.entries.get_mut(&cookie);
        if let Some(entry) = entry.filter(|entry| !entry.finished && !entry.is_batched) {
            let wait = Duration::from_millis(1 << entry.tries);
            entry.tries += 1;
            self.reschedule(cookie, Some(now + wait));
        }
    }

    /// SOCK_DESTROY ends both ends, but with an error that no real network gives.
    pub(super) fn fall_back(&mut self, cookie: u64, cause: &str, now: Duration) {
        let Some(entry) = self.entries.get_mut(&cookie) else {
            return;
        };
        let connection = &entry.connection;
        if entry.finished || connection.is_closed() {
            return self.note_closed(cookie, now);
        }
        if let Some(cut) = &entry.cut {
            self.pending.note(&[HalfOpen::of(connection, cut)]);
        }
        // The hold drops the reset that the kernel sends for a destroyed socket.
        let resets = entry.cut.iter().flat_map(Cut::resets_for_server);
        let _best_effort = connection.send(&resets.collect::<Vec<_>>());
        match connection.destroy() {
            Ok(()) => {
                self.notices.push(Notice::Note(format!(
                    "some connections were ended with SOCK_DESTROY, so their agents saw ECONNABORTED in place of the fault's own effect: {cause}"
                )));
                let ending = self.endings[entry.fault].as_ref();
                if ending.is_some_and(|(ending, _)| ending.remains() != Remains::Nothing) {
                    let (count, _) = self.not_half_open.get_or_insert((0, cause.into()));
                    *count += 1;
                }
                let hit = Hit::on(connection, entry.fault, 0, now);
                entry.hit.get_or_insert(hit);
                self.finish(cookie, now);
            }
            Err(error) => {
                let client = connection.route.client;
                self.notices.push(Notice::Doubt(format!("the connection from {client} could not be ended: {cause}; SOCK_DESTROY: {error}")));
            }
        }
        self.close(cookie);
    }

    pub(super) fn reschedule(&mut self, cookie: u64, due: Option<Duration>) {
        if let Some(entry) = self.entries.get_mut(&cookie) {
            if let Some(old) = std::mem::replace(&mut entry.due, due) {
                self.timers.remove(&(old, cookie));
            }
            self.timers.extend(due.map(|due| (due, cookie)));
        }
    }
}
