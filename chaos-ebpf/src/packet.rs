//! The part of a TCP segment that decisions rest on.

use bytemuck::{Pod, Zeroable};

use crate::Directions;

pub const FIN: u8 = 0x01;
pub const SYN: u8 = 0x02;
pub const RST: u8 = 0x04;
pub const ACK: u8 = 0x10;

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Packet {
    pub seq: u32,
    pub ack: u32,
    /// Where the payload starts, from the IP header's first byte.
    pub offset: u32,
    pub payload: u32,
    pub window: u16,
    pub flags: u8,
    pub direction: Directions,
}

impl Packet {
    #[inline(always)]
    pub fn is_syn(&self) -> bool {
        self.flags & SYN != 0
    }

    /// Whether it has something for the application: bytes, or the end of them.
    #[inline(always)]
    pub fn carries_stream(&self) -> bool {
        self.payload != 0 || self.flags & FIN != 0
    }

    /// The sequence number after its payload.
    #[inline(always)]
    pub fn end(&self) -> u32 {
        self.seq.wrapping_add(self.payload)
    }
}

/// How far `to` is ahead of `from`, in sequence space; 0 if it is behind.
#[inline(always)]
pub fn ahead(from: u32, to: u32) -> u32 {
    (to.wrapping_sub(from) as i32).max(0) as u32
}
