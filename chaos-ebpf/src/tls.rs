//! Joins what probes read in plaintext to the packets that carry it encrypted.
//!
//! A probe on the server finds its connection by the two first sequence numbers, which no NAT
//! changes. A probe in the agent cannot see a socket at all, since Node and asyncio encrypt into
//! memory: so it names the record by its ciphertext, and the egress hook looks for that.

use bytemuck::{Pod, Zeroable};

use crate::code::codes;
use crate::{Bytes, Packet, ahead};

/// Set in the key of a session that an agent's TLS library feeds. No socket cookie has it.
pub const AGENT_SESSION: u64 = 1 << 63;

/// Set beside it if the probes are on the library's ciphers, and so need a record of the replies
/// to be named before they know which cipher decrypts them.
pub const CIPHER_SESSION: u64 = 1 << 62;

/// The most plaintext in a record (RFC 8446, section 5.1).
pub const RECORD_PLAINTEXT: u32 = 1 << 14;

/// A record's header, and enough ciphertext to tell it from any other.
pub type RecordStart = [u8; 21];

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Tls {
    /// As [`isn_key`] makes it from the connection's two initial sequence numbers.
    pub isn_key: u64,
    /// The key of its session, if an agent's probes feed that.
    pub session: u64,
    /// Rules that have tripped in plaintext, and wait for their packet.
    pub request: Deferred,
    pub reply: Deferred,
    pub records: Records,
    /// That of the latest [`Record`] that was found.
    pub serial: u32,
    pub encrypted: u8,
    pub site: UprobeSite,
    /// Whether a probe has delivered any plaintext, and how many requests went by before.
    pub is_fed: u8,
    pub unfed_turns: u8,
}

codes! {
    /// Where the uprobes are that read a TLS connection's plaintext.
    UprobeSite {
        UNDECIDED = 0,
        SERVER = 1,
        AGENT = 2,
        NONE = 3,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Deferred {
    pub rules: u32,
    pub seq: u32,
}

impl Deferred {
    /// Rules that find others waiting share their packet: too early is still in time to withhold.
    #[inline(always)]
    pub fn add(&mut self, rules: u32, seq: u32) {
        if self.rules == 0 {
            self.seq = seq;
        }
        self.rules |= rules;
    }

    /// The rules, once the stream has reached their place.
    #[inline(always)]
    pub fn take_at(&mut self, reached: u32) -> u32 {
        if self.rules != 0 && ahead(reached, self.seq) == 0 {
            core::mem::take(&mut self.rules)
        } else {
            0
        }
    }
}

impl Tls {
    /// The rules that land on this request segment. With only the agent's probes, those of
    /// `after_rules` land on the first reply from a server that has had the request.
    #[inline(always)]
    pub fn due_on_request(&mut self, packet: &Packet, after_rules: u32) -> u32 {
        let due = self.request.take_at(packet.end());
        if due & after_rules != 0 {
            self.reply.add(due & after_rules, self.request.seq);
        }
        due & !after_rules
    }

    #[inline(always)]
    pub fn due_on_reply(&mut self, packet: &Packet) -> u32 {
        self.reply.take_at(if self.site == UprobeSite::AGENT {
            packet.ack
        } else {
            packet.end()
        })
    }
}

/// What an agent's probes made of one record.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Record {
    /// For a reply, which the ingress hook names, the socket's cookie.
    pub session: u64,
    pub tripped: u32,
    /// [`crate::wire::Flags`].
    pub flags: u32,
    /// Counts its session's records that were worth keeping, so that a forgotten one shows.
    pub serial: u32,
    pub padding: u32,
}

/// Finds the starts of the records that the agent sends.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Records {
    /// The sequence number of the next byte of a record's start.
    seq: u32,
    /// A record's start, or as much of it as has come. The rest spares a test of the index.
    start: [u8; 32],
    gathered: u8,
    has_place: u8,
    padding: [u8; 2],
}

impl Records {
    /// Call it first for each segment. False if a record's start went by unseen.
    #[inline(always)]
    pub fn begin(&mut self, packet: &Packet, bytes: &impl Bytes) -> bool {
        let is_lost = self.has_place != 0 && ahead(self.seq, packet.seq) != 0;
        if is_lost || self.has_place == 0 {
            (self.seq, self.gathered) = (packet.seq, 0);
            self.has_place = bytes.load(0).is_some_and(starts_record).into();
        }
        !is_lost
    }

    /// Takes a record's start, or one byte of a start that is split between segments. `None` at the
    /// segment's end; else, once a start is whole, where its record ends.
    #[inline(always)]
    pub fn step(&mut self, packet: &Packet, bytes: &impl Bytes) -> Option<Option<u32>> {
        const LEN: usize = size_of::<RecordStart>();
        let (into, left) = (ahead(packet.seq, self.seq), ahead(self.seq, packet.end()));
        if self.has_place == 0 || left == 0 {
            return None;
        }
        if self.gathered == 0 && left >= LEN as u32 {
            *self.start.first_chunk_mut::<LEN>()? = bytes.load(into)?;
            (self.gathered, self.seq) = (LEN as u8, self.seq.wrapping_add(LEN as u32));
        } else {
            [self.start[usize::from(self.gathered) % 32]] = bytes.load(into)?;
            (self.gathered, self.seq) = (self.gathered + 1, self.seq.wrapping_add(1));
        }
        // The records of a handshake can be shorter than a start.
        let (length, gathered) = (record_length(self.start()), u32::from(self.gathered));
        if gathered < LEN as u32 && (gathered < 5 || gathered < length) {
            return Some(None);
        }
        (self.seq, self.gathered) = (self.seq.wrapping_sub(gathered).wrapping_add(length), 0);
        self.has_place = starts_record([self.start[0], self.start[1], self.start[2]]).into();
        Some(Some(self.seq))
    }

    #[inline(always)]
    pub fn start(&self) -> &RecordStart {
        self.start.first_chunk().unwrap_or(&[0; _])
    }
}

/// Whether a request starts as a TLS record does. No Postgres message's type is below a space.
#[inline(always)]
pub fn starts_record(head: [u8; 3]) -> bool {
    matches!(head, [0x14..=0x17, 3, 1..=3])
}

/// A record's length, with its header.
#[inline(always)]
pub fn record_length(start: &RecordStart) -> u32 {
    5 + u32::from(u16::from_be_bytes([start[3], start[4]]))
}

/// Whether this is application data that an AEAD cipher made of `plaintext` bytes.
#[inline(always)]
pub fn encrypts(start: &RecordStart, plaintext: u32) -> bool {
    start[0] == 0x17 && (5 + 16..=5 + 24).contains(&record_length(start).wrapping_sub(plaintext))
}

#[inline(always)]
pub fn token(start: &RecordStart) -> u64 {
    let word = |at: usize| u64::from_ne_bytes(core::array::from_fn(|index| start[at + index]));
    // Under TLS 1.2 the first may be only a counter.
    word(5).rotate_left(32) ^ word(13)
}

/// Names a connection by where each direction's bytes began, from a sequence number of each
/// and the bytes before it.
#[inline(always)]
pub fn isn_key(requests: (u32, u64), replies: (u32, u64)) -> u64 {
    let start = |(seq, bytes): (u32, u64)| u64::from(seq.wrapping_sub(bytes as u32));
    start(requests) << 32 | start(replies)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn segment(seq: u32, payload: u32, ack: u32) -> Packet {
        Packet {
            seq,
            payload,
            ack,
            ..Packet::zeroed()
        }
    }

    #[test]
    fn a_request_rule_lands_on_the_segment_that_completes_its_record() {
        let mut tls = Tls::zeroed();
        tls.request.add(0b01, 30);
        assert_eq!(tls.due_on_request(&segment(u32::MAX - 9, 20, 0), 0), 0);
        assert_eq!(tls.due_on_request(&segment(10, 20, 0), 0), 0b01);
        assert_eq!(tls.due_on_request(&segment(10, 20, 0), 0), 0);
    }

    #[test]
    fn with_the_agents_probes_a_reply_to_an_earlier_request_passes() {
        let mut tls = Tls {
            site: UprobeSite::AGENT,
            ..Tls::zeroed()
        };
        tls.request.add(0b10, 30);
        assert_eq!(tls.due_on_request(&segment(10, 20, 0), 0b10), 0);
        assert_eq!(tls.due_on_reply(&segment(500, 9, 10)), 0);
        assert_eq!(tls.due_on_reply(&segment(509, 9, 30)), 0b10);
    }

    #[test]
    fn each_record_is_found_once_however_the_stream_is_split_or_sent_again() {
        let (mut stream, mut expected) = (Vec::new(), Vec::new());
        for (fill, length) in [40, 1, 17, 300, 22].into_iter().enumerate() {
            stream.extend([&[0x17, 3, 3][..], &u16::to_be_bytes(length)].concat());
            stream.extend(vec![fill as u8; length.into()]);
            expected.push((fill as u8, stream.len() as u32));
        }
        for size in 3..stream.len() {
            let (mut records, mut found) = (Records::zeroed(), Vec::new());
            for (index, part) in stream.chunks(size).enumerate().flat_map(|it| [it, it]) {
                let packet = segment((index * size) as u32, part.len() as u32, 0);
                assert!(records.begin(&packet, &part));
                while let Some(end) = records.step(&packet, &part) {
                    found.extend(end.map(|end| (records.start()[5], end)));
                }
            }
            assert_eq!(found, expected, "{size}");
            let later = segment(stream.len() as u32 + 1, 3, 0);
            assert!(!records.begin(&later, &&stream[..3]));
        }
    }

    #[test]
    fn a_tie_does_not_change_as_bytes_flow() {
        assert_eq!(
            isn_key((u32::MAX, 0), (7, 0)),
            isn_key((99, 100), (7, 1 << 32))
        );
    }
}
