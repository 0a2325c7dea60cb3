//! Holds an `error` back until the agent has all of the message that it is reading. The kernel lets
//! the rest of that message through.

use chaos_ebpf::{Event, Place, TCP_ESTABLISHED, ahead};

use super::CutState;
use super::retries::TRIES;
use crate::kernel::notice::Notice;

pub fn is_mid_message(event: &Event) -> bool {
    event.place == Place::LOST
        || event.place == Place::KNOWN && event.boundary != event.numbers.rcv_nxt
}

impl CutState {
    /// Whether the connection's end must wait for later numbers than these.
    pub(super) fn awaits_end_of_message(
        &mut self,
        event: &Event,
        notices: &mut Vec<Notice>,
    ) -> bool {
        if event.numbers.state != TCP_ESTABLISHED || !is_mid_message(event) || self.cut.is_some() {
            return false;
        }
        let received = event.numbers.rcv_nxt;
        // A long message may take its time, as long as it keeps coming.
        if self.received.replace(received) != Some(received) {
            self.tries = self.tries.min(1);
        }
        let is_coming = event.place == Place::KNOWN && ahead(received, event.boundary) != 0;
        if is_coming && self.tries < TRIES - 2 {
            return true;
        }
        notices.push(Notice::Note(
            "`error` ended some connections without its FATAL: their agents were in the middle of a message that could not be completed, and would have read the error as its data. They saw end of file".into(),
        ));
        false
    }
}
