//! The cut connections whose servers have yet to confirm that they are gone.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use crate::kernel::notice::Notice;
use crate::kernel::resets::{Checks, Unconfirmed, left_open};
use crate::kernel::undo_entry::RemoveEntry;

#[derive(Default)]
pub struct Confirmations {
    /// A connection that is in the journal has the means to remove its entry.
    pub checks: Checks<Option<RemoveEntry>>,
    /// The clients' addresses, by server and cause.
    unconfirmed: BTreeMap<(SocketAddr, Unconfirmed), Vec<SocketAddr>>,
    /// The faults have ended, so what is unconfirmed can be reported in one message.
    pub is_last_round: bool,
}

impl Confirmations {
    pub fn next_due(&self) -> Option<Duration> {
        let must_report = self.is_last_round && !self.unconfirmed.is_empty();
        (self.checks.next_due()).or(must_report.then_some(Duration::ZERO))
    }

    pub fn poll(&mut self, now: Duration, notices: &mut Vec<Notice>) {
        for (tag, route, outcome) in self.checks.poll(now) {
            // The others stay in the journal, which tries again when the run closes.
            if let (Some(remove_entry), Ok(()) | Err(Unconfirmed::FellSilent)) = (tag, &outcome) {
                remove_entry();
            }
            if let Err(why) = outcome {
                let clients = self.unconfirmed.entry((route.server, why)).or_default();
                clients.push(route.client);
            }
        }
        if self.is_last_round && self.checks.next_due().is_none() {
            for ((server, why), clients) in std::mem::take(&mut self.unconfirmed) {
                let text = left_open(server, &clients, &why);
                notices.push(match why {
                    Unconfirmed::StillOpen => Notice::Doubt(text),
                    // A firewall that has seen a reset may let nothing more through.
                    _ => Notice::Note(text),
                });
            }
        }
    }
}
