//! A session with TCP's bookkeeping around it.

use bytemuck::Zeroable;
use chaos_ebpf::Directions;
use chaos_ebpf::wire::{Matcher, MemoryStore, Outcome, Pattern, Segment, Session, When, compile};

/// Close to the end of sequence space, so that every test wraps around.
const FIRST_SEQ: u32 = u32::MAX - 100;
/// Where a payload starts in its packet.
const HEADERS: usize = 52;

pub struct Connection {
    pub session: Session,
    pub store: MemoryStore,
    /// How many bytes of replies and of requests have been delivered.
    pub delivered: [usize; 2],
}

impl Connection {
    pub fn midway(matchers: &[Matcher]) -> Self {
        let store = MemoryStore::new(compile(matchers).unwrap());
        Self {
            session: Session::zeroed(),
            store,
            delivered: [0; 2],
        }
    }

    pub fn fresh(matchers: &[Matcher]) -> Self {
        let mut connection = Self::midway(matchers);
        connection.session.start_at_handshake();
        connection
    }

    /// A segment that starts so many bytes into its stream.
    pub fn segment(&mut self, is_request: bool, at: usize, payload: &[u8]) -> Outcome {
        let seq = |at: usize| FIRST_SEQ.wrapping_add(at as u32);
        let packet = [&[0xff; HEADERS], payload].concat();
        let delivered = &mut self.delivered[usize::from(is_request)];
        let segment = Segment {
            seq: seq(at),
            offset: HEADERS as u32,
            len: payload.len() as u32,
            delivered: seq(*delivered),
        };
        if at <= *delivered {
            *delivered = (at + payload.len()).max(*delivered);
        }
        self.session
            .read_segment(direction(is_request), &packet[..], &segment, &self.store)
    }

    pub fn feed(&mut self, is_request: bool, payload: &[u8]) -> Outcome {
        self.segment(is_request, self.delivered[usize::from(is_request)], payload)
    }
}

pub fn direction(is_request: bool) -> Directions {
    match is_request {
        true => Directions::REQUEST,
        false => Directions::REPLY,
    }
}

pub fn rule(when: When, pattern: Option<Pattern>) -> Matcher {
    Matcher {
        when: Some(when),
        pattern,
        min_rows: None,
    }
}

/// Rule `i` waits for moment `i`, and has the pattern if that moment can.
pub fn every_moment(pattern: Option<Pattern>) -> [Matcher; When::COUNT] {
    When::ALL.map(|when| rule(when, pattern.filter(|_| when >= When::BeforeStatement)))
}
