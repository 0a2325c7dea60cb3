//! The cuts of a large sweep, whose segments leave together.

use std::time::Duration;

use chaos_ebpf::Control;

use super::Cuts;
use crate::kernel::tracked::{Tracked, probe};

impl Cuts {
    /// As [`Self::order`], through the outbox. [`Self::check_batched`] must follow.
    pub fn order_in_batch(&mut self, connection: &Tracked, fault: usize) {
        if !self.cases.contains_key(&connection.cookie) {
            self.open(connection, fault).is_batched = true;
            let order = Control::Cut { rule: fault as u8 };
            self.outbox.add(connection, vec![probe(order, self.token)]);
            self.batched.push(connection.cookie);
        }
    }

    pub fn flush(&mut self) {
        if !self.outgoing.is_empty() {
            self.latest.note(&std::mem::take(&mut self.outgoing));
        }
        self.outbox.flush();
    }

    /// From here on each is a case like any other, and so is tried again if need be.
    pub fn check_batched(&mut self, now: Duration) {
        for cookie in std::mem::take(&mut self.batched) {
            if let Some(case) = self.cases.get_mut(&cookie) {
                case.is_batched = false;
                if !case.finished {
                    case.tries = 1;
                    self.reschedule(cookie, Some(now));
                }
            }
        }
    }
}
