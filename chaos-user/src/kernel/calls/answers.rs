//! The statuses with which the agents answer their load, and for how long each request can have run.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::Duration;

use chaos_ebpf::{Piece, PieceKind};

use crate::history::Event;

const MOST_REQUESTS: usize = 100_000;

#[derive(Default)]
pub struct Answers {
    /// By the client's port: when it connected or was last answered, and where in the stream that was.
    latest: HashMap<u16, (Duration, Option<u32>)>,
    statuses: BTreeMap<u16, u64>,
    pub requests: Vec<Request>,
}

pub struct Request {
    /// It holds all of the time from the request's arrival to its answer.
    pub span: Range<Duration>,
    pub status: u16,
}

impl Answers {
    pub fn take(&mut self, piece: &Piece) {
        let (at, port) = (Duration::from_nanos(piece.at), piece.ends.remote_port);
        if piece.kind == PieceKind::ACCEPTED {
            self.latest.insert(port, (at, None));
            return;
        }
        let (since, seq) = self.latest.get(&port).copied().unwrap_or_default();
        let is_sent_again = seq.is_some_and(|it| piece.seq.wrapping_sub(it).cast_signed() <= 0);
        // A 1xx comes before the answer.
        if !is_sent_again && piece.len >= 200 {
            self.latest.insert(port, (at, Some(piece.seq)));
            let (span, status) = (since..at, piece.len as u16);
            *self.statuses.entry(status).or_default() += 1;
            if self.requests.len() < MOST_REQUESTS {
                self.requests.push(Request { span, status });
            }
        }
    }

    pub fn take_event(&mut self) -> Option<Event> {
        let statuses = Vec::from_iter(std::mem::take(&mut self.statuses));
        (!statuses.is_empty()).then_some(Event::Answers { statuses })
    }
}
