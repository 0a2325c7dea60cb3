//! A piece of a connection's plaintext, copied out for a run that records statements.

use bytemuck::{Pod, Zeroable};

use crate::{Directions, UprobeSite};

/// `captured` bytes follow it in the ring.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Excerpt {
    /// The socket's cookie, or the session of an agent's probes.
    pub session: u64,
    /// Nanoseconds on the monotonic clock.
    pub at: u64,
    /// Only a packet has one. Probes see each byte once, and in order.
    pub seq: u32,
    pub len: u32,
    pub captured: u32,
    pub direction: Directions,
    /// [`UprobeSite::NONE`] for a packet.
    pub site: UprobeSite,
    pub padding: [u8; 2],
}
