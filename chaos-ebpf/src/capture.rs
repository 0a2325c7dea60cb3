//! What the programs pass on of the agents' traffic to anything but the database.

use bytemuck::{Pod, Zeroable};

use crate::Ends;
use crate::code::codes;

/// The size of the ring in a run that captures.
pub const PIECE_RING_BYTES: u32 = 1 << 23;

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CaptureSettings {
    pub is_on: u32,
    pub database_port: u32,
    /// Not zero if a load drives the agents, whose answers to it are then reported.
    pub reports_answers: u32,
}

/// The start of each entry in the ring. `captured` bytes follow it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Piece {
    /// The socket's cookie, or the [`crate::token`] of the record that plaintext became.
    pub id: u64,
    pub cgroup: u64,
    /// Nanoseconds on the monotonic clock. Only ACCEPTED and ANSWER have it.
    pub at: u64,
    pub ends: Ends,
    /// The process that opened the connection.
    pub pid: u32,
    /// Where in the connection's stream its bytes are.
    pub offset: u32,
    pub seq: u32,
    pub ack: u32,
    pub len: u32,
    /// Less than `len` if there was no room for them all.
    pub captured: u32,
    pub kind: PieceKind,
    pub padding: [u8; 7],
}

codes! {
    PieceKind {
        /// A call of `connect`, which may yet fail. Only the remote end is known.
        ATTEMPT = 0,
        SEGMENT = 1,
        /// A connection will send no more.
        END = 2,
        /// A packet that is not TCP. Only the remote end and the length are known.
        DATAGRAM = 3,
        PLAINTEXT = 4,
        /// A ClientHello that no probe saw being written.
        HELLO = 5,
        /// The same, and it was dropped so that probes can be attached first.
        HELD_HELLO = 6,
        /// An agent's listener has taken a connection.
        ACCEPTED = 7,
        /// A segment on such a connection that starts an HTTP/1 response. `len` is its status.
        ANSWER = 8,
    }
}

/// Whether a TLS record that starts so holds a ClientHello (RFC 8446, sections 4 and 5.1).
#[inline(always)]
pub fn is_client_hello(start: &[u8]) -> bool {
    matches!(start, [0x16, 3, 0..=3, _, _, 1, ..])
}

/// The status of the HTTP/1 response that starts so (RFC 9112, section 4).
#[inline(always)]
pub fn http_status(start: &[u8; 12]) -> Option<u32> {
    let [b'H', b'T', b'T', b'P', b'/', b'1', b'.', _, b' ', a, b, c] = *start else {
        return None;
    };
    let digit = |byte: u8| byte.is_ascii_digit().then_some(u32::from(byte & 0x0f));
    Some(digit(a)? * 100 + digit(b)? * 10 + digit(c)?)
}
