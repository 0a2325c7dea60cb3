//! Reads the agent's socket. Its fields, unlike a packet's headers, are the same on both sides
//! of a NAT.

use aya_ebpf::bindings::{__sk_buff, bpf_sock};
use aya_ebpf::helpers::generated::{bpf_sk_fullsock, bpf_tcp_sock};
use chaos_ebpf::{Directions, Ends, Numbers, Ports};

use crate::maps::setting;

pub const AF_INET: u32 = 2;
/// The third word of an IPv4 address within IPv6.
pub const MAPPED: u32 = 0xffff_u32.to_be();
const IPPROTO_TCP: u32 = 6;

/// One load of one field. The verifier refuses the wider or indirect loads that the compiler
/// would otherwise make of these structures.
macro_rules! field {
    ($pointer:expr, $($field:tt)+) => {{
        let pointer = $pointer;
        // SAFETY: the verifier has checked that the kernel gave this pointer, and the offset.
        unsafe { core::ptr::read_volatile(&raw const (*pointer).$($field)+) }
    }};
}
pub(crate) use field;

/// Whether any service has this port, which is in network order.
#[inline(always)]
pub fn is_watched(port: u16) -> bool {
    let (word, bit) = Ports::place(port);
    setting!(ports.0[word]) >> bit & 1 != 0
}

/// Whether the packet's socket is connected to a service's port.
#[inline(always)]
pub fn is_to_service(skb: *mut __sk_buff) -> bool {
    let socket = field!(skb, __bindgen_anon_2.sk);
    !socket.is_null() && is_watched(field!(socket, dst_port))
}

#[derive(Clone, Copy)]
pub struct Socket(*mut bpf_sock);

impl Socket {
    /// The packet's socket, if it is TCP.
    #[inline(always)]
    pub fn of(skb: *mut __sk_buff) -> Option<Self> {
        let socket = field!(skb, __bindgen_anon_2.sk);
        if socket.is_null() {
            return None;
        }
        // SAFETY: the pointer came from the packet, and is not null.
        let socket = unsafe { bpf_sk_fullsock(socket) };
        (!socket.is_null() && field!(socket, protocol) == IPPROTO_TCP).then_some(Self(socket))
    }

    #[inline(always)]
    pub fn state(self) -> u32 {
        field!(self.0, state)
    }

    #[inline(always)]
    pub fn read_ends(self, ends: &mut Ends) {
        let socket = self.0;
        // Both families are read before the branch: the compiler would merge the loads of its
        // two arms into one with a computed offset.
        let (local, remote) = (field!(socket, src_ip4), field!(socket, dst_ip4));
        ends.local[0] = field!(socket, src_ip6[0]);
        ends.local[1] = field!(socket, src_ip6[1]);
        ends.local[2] = field!(socket, src_ip6[2]);
        ends.local[3] = field!(socket, src_ip6[3]);
        ends.remote[0] = field!(socket, dst_ip6[0]);
        ends.remote[1] = field!(socket, dst_ip6[1]);
        ends.remote[2] = field!(socket, dst_ip6[2]);
        ends.remote[3] = field!(socket, dst_ip6[3]);
        if field!(socket, family) == AF_INET {
            ends.local = [0, 0, MAPPED, local];
            ends.remote = [0, 0, MAPPED, remote];
        }
        ends.local_port = field!(socket, src_port) as u16;
        ends.remote_port = u16::from_be(field!(socket, dst_port));
        ends.interface = field!(socket, bound_dev_if);
    }

    /// How far the bytes in one direction are known to have been delivered.
    #[inline(always)]
    pub fn delivered(self, direction: Directions) -> Option<u32> {
        // SAFETY: the pointer is a full socket's.
        let tcp = core::ptr::NonNull::new(unsafe { bpf_tcp_sock(self.0) })?.as_ptr();
        Some(match direction {
            Directions::REQUEST => field!(tcp, snd_una),
            _ => field!(tcp, rcv_nxt),
        })
    }

    /// As [`chaos_ebpf::isn_key`] makes it, for the end that connected.
    #[inline(always)]
    pub fn isn_key(self) -> Option<u64> {
        // SAFETY: the pointer is a full socket's.
        let tcp = core::ptr::NonNull::new(unsafe { bpf_tcp_sock(self.0) })?.as_ptr();
        // Only this end counts its SYN among the bytes acknowledged.
        let sent = (
            field!(tcp, snd_una),
            field!(tcp, bytes_acked).wrapping_sub(1),
        );
        Some(chaos_ebpf::isn_key(
            sent,
            (field!(tcp, rcv_nxt), field!(tcp, bytes_received)),
        ))
    }

    #[inline(always)]
    pub fn read_numbers(self, numbers: &mut Numbers) {
        numbers.state = self.state();
        // SAFETY: the pointer is a full socket's.
        let tcp = unsafe { bpf_tcp_sock(self.0) };
        if !tcp.is_null() {
            numbers.rcv_nxt = field!(tcp, rcv_nxt);
            numbers.snd_una = field!(tcp, snd_una);
            numbers.snd_nxt = field!(tcp, snd_nxt);
            numbers.data_segments_sent = field!(tcp, data_segs_out);
        }
    }
}
