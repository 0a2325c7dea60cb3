//! Finds the TCP header and the payload of a packet, which starts at its IP header.

use core::mem::MaybeUninit;

use aya_ebpf::bindings::__sk_buff;
use aya_ebpf::helpers::generated::bpf_skb_load_bytes;
use chaos_ebpf::{Bytes, Directions, Ends, Packet};

use crate::socket::field;

const TCP: u8 = 6;

#[inline(always)]
pub fn load<const N: usize>(skb: *mut __sk_buff, offset: u32) -> Option<[u8; N]> {
    // To zero it first would be a call of `memset`.
    let mut bytes = MaybeUninit::<[u8; N]>::uninit();
    // SAFETY: the helper checks the packet's bounds, and writes exactly `N` bytes if it succeeds.
    unsafe {
        let failed = bpf_skb_load_bytes(skb.cast(), offset, bytes.as_mut_ptr().cast(), N as u32);
        (failed == 0).then(|| bytes.assume_init())
    }
}

/// A packet's payload, which starts at this offset.
pub struct PayloadAt(pub *mut __sk_buff, pub u32);

impl Bytes for PayloadAt {
    #[inline(always)]
    fn load<const N: usize>(&self, from: u32) -> Option<[u8; N]> {
        load(self.0, self.1.wrapping_add(from))
    }
}

/// Unlike the payload, the IP and TCP headers are always where a program can read them in place.
#[inline(always)]
fn header<const N: usize>(skb: *mut __sk_buff, offset: u32) -> Option<&'static [u8; N]> {
    let start = field!(skb, data) as usize + offset as usize;
    // SAFETY: the bytes are within the packet's first part, which stays while the program runs.
    (start + N <= field!(skb, data_end) as usize).then(|| unsafe { &*(start as *const [u8; N]) })
}

#[inline(always)]
pub fn parse(skb: *mut __sk_buff, direction: Directions) -> Option<Packet> {
    let start = tcp_offset(skb)?;
    let tcp: &[u8; 16] = header(skb, start)?;
    let offset = start + u32::from(tcp[12] >> 4) * 4;
    Some(Packet {
        seq: u32::from_be_bytes([tcp[4], tcp[5], tcp[6], tcp[7]]),
        ack: u32::from_be_bytes([tcp[8], tcp[9], tcp[10], tcp[11]]),
        offset,
        payload: field!(skb, len).saturating_sub(offset),
        window: u16::from_be_bytes([tcp[14], tcp[15]]),
        flags: tcp[13],
        direction,
    })
}

/// Whether an outgoing packet's addresses or ports are no longer those of its socket.
#[inline(always)]
pub fn is_translated(skb: *mut __sk_buff, ends: &Ends) -> Option<bool> {
    let word = |offset| load(skb, offset).map(u32::from_ne_bytes);
    let [version] = load(skb, 0)?;
    // Of an IPv6 address, the last word is the one that tells hosts apart.
    let (source, destination) = if version >> 4 == 4 {
        (12, 16)
    } else {
        (20, 36)
    };
    let ports = u32::from_be(word(tcp_offset(skb)?)?);
    Some(
        word(source)? != ends.local[3]
            || word(destination)? != ends.remote[3]
            || ports != u32::from(ends.local_port) << 16 | u32::from(ends.remote_port),
    )
}

#[inline(always)]
fn tcp_offset(skb: *mut __sk_buff) -> Option<u32> {
    let ip: &[u8; 8] = header(skb, 0)?;
    if ip[0] >> 4 == 4 {
        return Some(u32::from(ip[0] & 0x0f) * 4);
    }
    // IPv6 extension headers (RFC 8200, section 4) give their length in eights, less one.
    let (mut next, mut offset) = (ip[6], 40);
    for _ in 0..3 {
        if next == TCP {
            break;
        }
        let &[following, length] = header(skb, offset)?;
        (next, offset) = (following, offset + (u32::from(length) + 1) * 8);
    }
    (next == TCP).then_some(offset)
}
