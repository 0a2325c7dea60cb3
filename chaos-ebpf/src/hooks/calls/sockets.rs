//! Reports the agents' attempts to connect, and what they send on the connections that they open,
//! and the statuses with which they answer on those that they accept.

use aya_ebpf::bindings::{
    __sk_buff, BPF_F_NO_PREALLOC, BPF_NOEXIST, BPF_TCP_CLOSE, bpf_sock, bpf_sock_addr,
};
use aya_ebpf::helpers::generated::{
    bpf_get_current_task, bpf_get_socket_cookie, bpf_ktime_get_ns, bpf_skb_cgroup_id,
    bpf_skb_load_bytes,
};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{HashMap, LruHashMap};
use chaos_ebpf::{
    ACK, Connection, Directions, FIN, Packet, Piece, PieceKind, RST, RecordStart, TCP_SYN_SENT,
    http_status, is_client_hello, token,
};

use super::{HELLOS, blank, is_behind_by, note_loss, report, report_with_bytes};
use crate::headers::{self, load};
use crate::maps::{Exclusive, SWITCH, lookup, lookup_lru, setting};
use crate::memory::kernel;
use crate::socket::{MAPPED, Socket, field};

const SOCK_STREAM: u32 = 1;
const TCP: u8 = 6;
const UDP: u8 = 17;

#[repr(C)]
#[derive(Clone, Copy)]
struct Caller {
    /// The sequence number of its first byte.
    start: u32,
    pid: u32,
}

/// The connections that agents have opened, by socket cookie. Those that they accept are not here.
#[map]
static CALLERS: HashMap<u64, Caller> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

/// The processes that user space has searched for OpenSSL. Their handshakes are not held.
#[map]
static SEARCHED_PIDS: LruHashMap<u32, u8> = LruHashMap::with_max_entries(1, 0);

/// Without a route no packet is ever made, so only this hook sees every attempt.
#[inline(always)]
pub fn note_attempt<const IS_IPV6: bool>(to: *mut bpf_sock_addr) {
    // The C library connects UDP sockets only to ask for routes.
    if field!(to, type_) != SOCK_STREAM {
        return;
    }
    let mut piece = blank(PieceKind::ATTEMPT);
    piece.ends.remote_port = u16::from_be(field!(to, user_port) as u16);
    piece.ends.remote = match IS_IPV6 {
        true => [
            field!(to, user_ip6[0]),
            field!(to, user_ip6[1]),
            field!(to, user_ip6[2]),
            field!(to, user_ip6[3]),
        ],
        false => [0, 0, MAPPED, field!(to, user_ip4)],
    };
    report(&piece);
}

/// A connection that was refused or reset sends no FIN.
#[inline(always)]
pub fn note_release(socket: *mut bpf_sock) {
    if matches!(field!(socket, state), BPF_TCP_CLOSE | TCP_SYN_SENT) {
        // SAFETY: the pointer is the program's context.
        end(unsafe { bpf_get_socket_cookie(socket.cast()) });
    }
}

/// False to have TCP send the packet again later.
#[inline(always)]
pub fn passes(skb: *mut __sk_buff, connections: &mut Exclusive<Connection>) -> bool {
    match Socket::of(skb) {
        Some(socket) => take_segment(skb, socket, connections).unwrap_or(true),
        None => {
            note_datagram(skb);
            true
        }
    }
}

#[inline(always)]
fn take_segment(
    skb: *mut __sk_buff,
    socket: Socket,
    connections: &mut Exclusive<Connection>,
) -> Option<bool> {
    let piece = &mut blank(PieceKind::SEGMENT);
    socket.read_ends(&mut piece.ends);
    if u32::from(piece.ends.remote_port) == setting!(capture.database_port) {
        return None;
    }
    let packet = headers::parse(skb, Directions::REQUEST)?;
    // SAFETY: the pointer is the program's context, and the last helper takes no arguments.
    let now = unsafe {
        (piece.id, piece.cgroup) = (bpf_get_socket_cookie(skb.cast()), bpf_skb_cgroup_id(skb));
        bpf_ktime_get_ns()
    };
    piece.seq = packet.seq.wrapping_add(packet.is_syn().into());
    if packet.is_syn() && packet.flags & ACK == 0 {
        begin(piece);
    }
    let Some(&caller) = lookup(&CALLERS, &piece.id) else {
        piece.at = now;
        return note_answer(skb, &packet, piece).and(None);
    };
    (piece.pid, piece.offset) = (caller.pid, piece.seq.wrapping_sub(caller.start));
    (piece.ack, piece.len) = (packet.ack, packet.payload);
    // A fault on a service has withheld it: that program runs before this one.
    let is_withheld = connections.get(&piece.id).is_some_and(|it| it.is_cut(now));
    if piece.len != 0 && !is_withheld {
        let may_hold = now < SWITCH.get(0)?.attended_until;
        if may_hold && is_behind_by(4) || awaits_probes(skb, packet.offset, piece, may_hold) {
            return Some(false);
        }
        piece.kind = PieceKind::SEGMENT;
        // SAFETY: the packet is the program's context, and there is room for the length.
        report_with_bytes(piece, |to, len| unsafe {
            bpf_skb_load_bytes(skb.cast(), packet.offset, to, len)
        });
    }
    if packet.flags & (FIN | RST) != 0 && !is_withheld {
        end(piece.id);
    }
    None
}

/// For a connection that an agent has accepted. Nothing but the status is read.
#[inline(always)]
fn note_answer(skb: *mut __sk_buff, packet: &Packet, piece: &mut Piece) -> Option<()> {
    (setting!(capture.reports_answers) != 0).then_some(())?;
    if packet.is_syn() {
        // The socket is still the listener, which has no remote end.
        let [version] = load(skb, 0)?;
        let header = match version >> 4 {
            4 => u32::from(version & 0x0f) * 4,
            _ => 40,
        };
        piece.ends.remote_port = u16::from_be_bytes(load(skb, header + 2)?);
        piece.kind = PieceKind::ACCEPTED;
    } else {
        (piece.kind, piece.len) = (PieceKind::ANSWER, http_status(&load(skb, packet.offset)?)?);
    }
    report(piece);
    Some(())
}

/// The first SYN leaves inside the owner's call to `connect`.
#[inline(always)]
fn begin(syn: &Piece) {
    // SAFETY: the helper takes no arguments.
    let task = unsafe { bpf_get_current_task() };
    let caller = Caller {
        start: syn.seq,
        pid: kernel(task, setting!(task.tgid)),
    };
    let _ = CALLERS.insert(syn.id, caller, BPF_NOEXIST.into());
    if lookup(&CALLERS, &syn.id).is_none() {
        note_loss();
    }
}

#[inline(always)]
fn end(cookie: u64) {
    if CALLERS.remove(cookie).is_ok() {
        let mut piece = blank(PieceKind::END);
        piece.id = cookie;
        report(&piece);
    }
}

/// A handshake waits for the probes, so that they see the very first request.
#[inline(always)]
fn awaits_probes(skb: *mut __sk_buff, payload: u32, piece: &mut Piece, may_hold: bool) -> bool {
    let start: Option<RecordStart> = load(skb, payload);
    if !start.is_some_and(|it| is_client_hello(&it) && lookup_lru(&HELLOS, &token(&it)).is_none()) {
        return false;
    }
    let is_held = may_hold && lookup_lru(&SEARCHED_PIDS, &piece.pid).is_none();
    piece.kind = match is_held {
        true => PieceKind::HELD_HELLO,
        false => PieceKind::HELLO,
    };
    report(piece);
    is_held
}

/// A socket that is not connected has no remote end, so this reads the headers.
#[inline(always)]
fn note_datagram(skb: *mut __sk_buff) -> Option<()> {
    let mut piece = blank(PieceKind::DATAGRAM);
    let ip: [u8; 10] = load(skb, 0)?;
    let (protocol, header) = if ip[0] >> 4 == 4 {
        piece.ends.remote = [0, 0, MAPPED, u32::from_ne_bytes(load(skb, 16)?)];
        (ip[9], u32::from(ip[0] & 0x0f) * 4)
    } else {
        piece.ends.remote = bytemuck::cast(load::<16>(skb, 24)?);
        (ip[6], 40)
    };
    match protocol {
        TCP => return None,
        UDP => piece.ends.remote_port = u16::from_be_bytes(load(skb, header + 2)?),
        _ => {}
    }
    piece.len = field!(skb, len).saturating_sub(header);
    report(&piece);
    Some(())
}
