//! Which service a connection belongs to, and the little that is read of one that is not Postgres.

use bytemuck::{Pod, Zeroable};

use crate::code::codes;

/// Services are numbered from the database on. Sets of them are the bits of a `u32`.
pub const DATABASE: u8 = 0;
pub const MAX_SERVICES: usize = 32;
pub const MAX_ENDPOINTS: u32 = 1 << 12;

/// Where a service is reached. The address is in network order, with IPv4 mapped into IPv6.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Endpoint {
    pub address: [u32; 4],
    pub port: u32,
}

impl Endpoint {
    pub const ANY_HOST: [u32; 4] = [0; 4];
}

/// A bit for each port, by its number in network order: so a packet that is none of the run's
/// business costs one load, however many services there are.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Ports(pub [u64; 1024]);

impl Ports {
    /// The word and the bit of a port that is in network order.
    #[inline(always)]
    pub fn place(port: u16) -> (usize, u16) {
        (usize::from(port >> 6), port & 63)
    }

    pub fn insert(&mut self, port: u16) {
        let (word, bit) = Self::place(port.to_be());
        self.0[word] |= 1 << bit;
    }
}

codes! {
    /// How far a client and a server of any protocol have got with each other.
    Exchange {
        /// What the server says unasked is a greeting.
        FRESH = 0,
        HANDSHAKING = 1,
        /// The next bytes start a reply.
        CALLED = 2,
        SERVED = 3,
        /// The reply is HTTP's word that the server cannot serve.
        REFUSED = 4,
    }
}

/// These are lengths of TLS 1.3 records, which all pose as application data (RFC 8446, 5.2).
const ALERT: u32 = 24;
const CHANGE_CIPHER_SPEC_AND_FINISHED: u32 = 80;
/// HTTP/2's PING, which is the longest of the frames that keep a connection going.
const UPKEEP: u32 = 39;

impl Exchange {
    /// Takes note of the first plaintext after a reply. True if it starts an HTTP/1 request.
    #[inline(always)]
    pub fn note_plain_request(&mut self, head: [u8; 3]) -> bool {
        *self = Self::CALLED;
        matches!(
            &head,
            b"GET" | b"POS" | b"PUT" | b"DEL" | b"PAT" | b"HEA" | b"OPT"
        )
    }

    /// Takes note of any segment that the client sends under TLS. True if, by its place and its
    /// length, it starts a request.
    #[inline(always)]
    pub fn note_encrypted_request(&mut self, head: [u8; 3], length: u32) -> bool {
        let has_application_data = match head {
            [0x17, 3, 3] => length != ALERT,
            [0x14, 3, 3] => length > CHANGE_CIPHER_SPEC_AND_FINISHED,
            _ => false,
        };
        let is_call = has_application_data && length > UPKEEP && *self != Self::CALLED;
        if is_call {
            *self = Self::CALLED;
        } else if *self == Self::FRESH || *self == Self::HANDSHAKING {
            *self = if has_application_data {
                Self::SERVED
            } else {
                Self::HANDSHAKING
            };
        }
        is_call
    }

    /// Takes note of a segment that reaches the client. True if it shows the server at work.
    #[inline(always)]
    pub fn note_reply(&mut self, head: impl FnOnce() -> Option<[u8; 12]>) -> bool {
        if *self == Self::FRESH {
            *self = Self::SERVED;
            return false;
        }
        if *self == Self::CALLED {
            *self = match head() {
                Some([b'H', b'T', b'T', b'P', b'/', _, _, _, _, status @ ..]) => match &status {
                    b"100" => Self::CALLED,
                    b"429" | [b'5', ..] => Self::REFUSED,
                    _ => Self::SERVED,
                },
                _ => Self::SERVED,
            };
        }
        *self == Self::SERVED
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_answer(exchange: &mut Exchange, reply: &str) -> bool {
        exchange.note_reply(|| reply.as_bytes().first_chunk().copied())
    }

    #[test]
    fn a_server_error_is_no_answer_in_any_of_its_segments() {
        let mut exchange = Exchange::FRESH;
        for (status, is_successful) in [(503, false), (200, true), (429, false), (404, true)] {
            assert!(exchange.note_plain_request(*b"POS"));
            assert!(!is_answer(&mut exchange, "HTTP/1.1 100 Continue"));
            let segments = [&format!("HTTP/1.1 {status} x"), "the body"];
            let answers = segments.map(|segment| is_answer(&mut exchange, segment));
            assert_eq!(answers, [is_successful; 2], "{status}");
        }
    }

    #[test]
    fn a_greeting_is_no_answer_and_a_short_reply_is_one() {
        let mut exchange = Exchange::FRESH;
        assert!(!is_answer(&mut exchange, "INFO {\"server_id\":1}"));
        assert!(!exchange.note_plain_request(*b"*1\r"));
        assert!(is_answer(&mut exchange, ":1\r\n"));
    }

    #[test]
    fn under_tls_each_request_is_one_call_and_the_handshake_is_none() {
        const DATA: [u8; 3] = [0x17, 3, 3];
        let mut exchange = Exchange::FRESH;
        for (head, length) in [([0x16, 3, 1], 517), ([0x14, 3, 3], 80)] {
            assert!(!exchange.note_encrypted_request(head, length));
            assert!(!is_answer(&mut exchange, "a certificate, or a ticket"));
        }
        for _ in 0..2 {
            let calls = [200, 5000].map(|length| exchange.note_encrypted_request(DATA, length));
            assert_eq!(calls, [true, false]);
            assert!(is_answer(&mut exchange, "a reply's ciphertext"));
        }
        assert!(!exchange.note_encrypted_request(DATA, ALERT));
    }
}
