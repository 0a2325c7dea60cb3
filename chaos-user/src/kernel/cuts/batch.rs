//! The cuts of a large sweep, whose segments leave together.

use std::time::Duration;

use chaos_ebpf::Control;

use super::Cuts;
use crate::kernel::tracked::{Tracked, control_segment};

impl Cuts {
    /// As [`Self::begin`], but with the segment queued. [`Self::check_batched`] must follow.
    pub fn begin_in_batch(&mut self, connection: &Tracked, fault: usize) {
        if !self.entries.contains_key(&connection.cookie) {
            self.open(connection, fault).is_batched = true;
            let control = control_segment(Control::Cut { rule: fault as u8 }, self.token);
            self.queue.add(connection, vec![control]);
            self.batched.push(connection.cookie);
        }
    }

    pub fn flush(&mut self) {
        if !self.outgoing.is_empty() {
            self.pending.note(&std::mem::take(&mut self.outgoing));
        }
        self.queue.flush();
    }

    /// From here on each is cut like any other, and so is tried again if need be.
    pub fn check_batched(&mut self, now: Duration) {
        for cookie in std::mem::take(&mut self.batched) {
            if let Some(entry) = self.entries.get_mut(&cookie) {
                entry.is_batched = false;
                if !entry.finished {
                    entry.tries = 1;
                    self.reschedule(cookie, Some(now));
                }
            }
        }
    }
}
