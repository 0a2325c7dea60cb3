//! Keeps traffic moving, and counts what is missed, when the kernel's tables or its ring are full.

use anyhow::Result;
use chaos_ebpf::{Event, EventKind, TCP_ESTABLISHED, TCP_SYN_SENT, Totals};

use super::injector::Injector;

impl Injector {
    pub fn totals(&self) -> Result<Totals> {
        let mut totals = self.maps.totals.get(&0, 0)?.0;
        totals.untracked += self.left_alone.len() as u64;
        Ok(totals)
    }

    /// How many connections a fault could not keep half open, and why not the first.
    pub fn unhidden(&self) -> Option<(u64, &str)> {
        let (count, cause) = self.cuts.unhidden.as_ref()?;
        Some((*count, cause))
    }

    /// The parser says only that it has lost its place, also when it never had room for one.
    pub(super) fn note_if_unread(&mut self, cookie: u64) {
        if self.maps.lacks_room_for_sessions() {
            self.left_alone.insert(cookie);
        }
    }

    /// The event of a cut that nobody has heard of, made from the numbers of a packet that it
    /// holds. Without a follow-up, the connection would stay silent until the fault's end.
    pub(super) fn lost_cut(&self, numbers: &Event) -> Option<Event> {
        let is_open = matches!(numbers.numbers.state, TCP_ESTABLISHED | TCP_SYN_SENT);
        if self.cuts.has_heard_of(numbers.cookie)
            || !is_open
            || self.totals().ok()?.lost_events == 0
        {
            return None;
        }
        let entry = self.maps.connections.get(&numbers.cookie, 0).ok()?.0;
        Some(Event {
            kind: EventKind::CUT,
            rule: entry.cut_by.checked_sub(1)? as u8,
            ..*numbers
        })
    }
}
