//! Lets the connections go on that the kernel has paused for an act on the server.

use std::collections::HashMap;
use std::time::Duration;

use chaos_ebpf::{Control, Event};

use super::notice::Notice;
use super::tracked::Tracked;
use crate::faults::Cut;

/// The waits between tries double from a millisecond, to about a second in all.
const TRIES: u32 = 10;

pub struct Pauses {
    token: u32,
    /// By cookie: those that the kernel has yet to confirm.
    resuming: HashMap<u64, Resumption>,
}

struct Resumption {
    connection: Tracked,
    control: Control,
    tries: u32,
    due: Duration,
}

impl Pauses {
    pub fn new(token: u32) -> Self {
        let resuming = HashMap::new();
        Self { token, resuming }
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.resuming.values().map(|it| it.due).min()
    }

    pub fn resume(&mut self, connection: &Tracked, control: Control, now: Duration) {
        let _it_is_tried_again = connection.send_control(control, self.token);
        let resumption = Resumption {
            connection: connection.clone(),
            control,
            tries: 1,
            due: now + Duration::from_millis(1),
        };
        self.resuming.insert(connection.cookie, resumption);
    }

    pub fn note_resumed(&mut self, event: &Event) {
        if let Some(Resumption { connection, .. }) = self.resuming.remove(&event.cookie) {
            let _else_tcp_tries_by_itself = connection.send(&[Cut::nudge(event.numbers)]);
        }
    }

    pub fn poll(&mut self, now: Duration, notices: &mut Vec<Notice>) {
        self.resuming.retain(|_, it| {
            if it.due > now {
                return true;
            } else if it.connection.is_closed() {
                return false;
            } else if it.tries == TRIES {
                notices.push(Notice::Doubt(format!(
                    "the connection from {} stayed paused until its fault ended: forged packets do not reach its socket",
                    it.connection.route.client
                )));
                return false;
            }
            let _it_is_tried_again = it.connection.send_control(it.control, self.token);
            it.due = now + Duration::from_millis(1 << it.tries);
            it.tries += 1;
            true
        });
    }
}
