//! Holds an `error` back until the agent has all of the message that it is reading. The kernel lets
//! the rest of that message through.

use chaos_ebpf::{Event, Place, TCP_ESTABLISHED, ahead};

use super::CutState;
use super::retries::TRIES;
use crate::faults::Cut;
use crate::kernel::notice::Notice;

impl CutState {
    /// Whether the connection's end must wait for later numbers than these.
    pub(super) fn awaits_end_of_message(
        &mut self,
        event: &Event,
        notices: &mut Vec<Notice>,
    ) -> bool {
        let cut = Cut::of(event);
        let is_readable = cut.numbers.state == TCP_ESTABLISHED && !cut.is_encrypted;
        if !is_readable || !cut.is_mid_message || self.cut.is_some() {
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
