//! Tries a cut again until it has taken, and ends the connection by force if it never does.

use std::time::Duration;

use chaos_ebpf::Control;

use super::{Cuts, is_open};
use crate::faults::{Cut, Remains};
use crate::kernel::half_cut::HalfCut;
use crate::kernel::notice::{Hit, Notice};

/// The waits between tries double from a millisecond, to about half a second in all.
pub const TRIES: u32 = 9;

/// The most work between two turns of the run's loop.
const TRIES_A_TURN: usize = 2048;

impl Cuts {
    pub fn attend(&mut self, now: Duration) {
        self.retry_due(now);
        // A sweep has the loop to itself.
        if self.batched.is_empty() {
            self.confirmations.attend(now, &mut self.notices);
        }
    }

    fn retry_due(&mut self, now: Duration) {
        for _ in 0..TRIES_A_TURN {
            let Some(&(_, cookie)) = self.agenda.first().filter(|(due, _)| *due <= now) else {
                return;
            };
            self.reschedule(cookie, None);
            if self.cases[&cookie].finished {
                self.close(cookie);
            } else {
                self.try_again(cookie, now);
            }
        }
    }

    pub(super) fn try_again(&mut self, cookie: u64, now: Duration) {
        let Some(case) = self.cases.get(&cookie) else {
            return;
        };
        match (case.tries > 0).then(|| case.connection.state()) {
            Some(Ok(None)) => return self.note_closed(cookie, now),
            Some(Ok(Some(state))) if case.cut.is_some() && !is_open(state) => {
                return self.finish(cookie, now);
            }
            _ => {}
        }
        if self.has_lapsed {
            return self.close(cookie);
        }
        if case.tries == TRIES {
            return self.fall_back(cookie, "forged packets do not reach its socket", now);
        }
        let order = if case.hit.is_none() {
            Control::Cut {
                rule: case.fault as u8,
            }
        } else {
            Control::Report
        };
        match case.connection.probe(order, self.token) {
            Ok(()) => self.plan_retry(cookie, now),
            Err(error) => self.fall_back(cookie, &error.to_string(), now),
        }
    }

    pub(super) fn plan_retry(&mut self, cookie: u64, now: Duration) {
        if let Some(case) = self
            .cases
            .get_mut(&cookie)
            .filter(|case| !case.finished && !case.is_batched)
        {
            let wait = Duration::from_millis(1 << case.tries);
            case.tries += 1;
            self.reschedule(cookie, Some(now + wait));
        }
    }

    /// SOCK_DESTROY ends both ends, but with an error that no real network gives.
    pub(super) fn fall_back(&mut self, cookie: u64, cause: &str, now: Duration) {
        let Some(case) = self.cases.get_mut(&cookie) else {
            return;
        };
        let connection = &case.connection;
        if case.finished || connection.is_closed() {
            return self.note_closed(cookie, now);
        }
        if let Some(cut) = &case.cut {
            self.latest.note(&[HalfCut::of(connection, cut)]);
        }
        // The hold drops the reset that the kernel sends for a destroyed socket.
        let resets = case.cut.iter().flat_map(Cut::resets_for_server);
        let _the_best_there_is = connection.send_together(&resets.collect::<Vec<_>>());
        match connection.destroy() {
            Ok(()) => {
                self.notices.push(Notice::Note(format!(
                    "some connections were ended with SOCK_DESTROY, so their agents saw ECONNABORTED in place of the fault's own effect: {cause}"
                )));
                let ending = self.endings[case.fault].as_ref();
                if ending.is_some_and(|(ending, _)| ending.remains() != Remains::Nothing) {
                    self.unhidden.get_or_insert_with(|| (0, cause.into())).0 += 1;
                }
                case.hit
                    .get_or_insert_with(|| Hit::on(connection, case.fault, 0, now));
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
        if let Some(case) = self.cases.get_mut(&cookie) {
            if let Some(old) = std::mem::replace(&mut case.due, due) {
                self.agenda.remove(&(old, cookie));
            }
            self.agenda.extend(due.map(|due| (due, cookie)));
        }
    }
}
