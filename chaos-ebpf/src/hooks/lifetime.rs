//! Gives each connection to a service an entry, and takes it away again.

use aya_ebpf::bindings::{
    BPF_SOCK_OPS_STATE_CB, BPF_SOCK_OPS_STATE_CB_FLAG, BPF_SOCK_OPS_TCP_CONNECT_CB, BPF_TCP_CLOSE,
};
use aya_ebpf::helpers::generated::{bpf_get_netns_cookie, bpf_get_socket_cookie, bpf_ktime_get_ns};
use aya_ebpf::programs::{SockContext, SockOpsContext};
use aya_log_ebpf::warn;
use chaos_ebpf::{Connection, Endpoint, EventKind, Membership, Unreadable};

use crate::activity::is_database;
use crate::maps::{DECIDED, ENDPOINTS, Exclusive, ISN_KEYS, TOTALS, UPROBE_SITES, lookup, setting};
use crate::socket::{AF_INET, MAPPED, field, is_watched};
use crate::{agent_uprobes, framing, report, triggers};

// SAFETY: all zeros are a valid `Connection`.
pub static BLANK: Connection = unsafe { core::mem::zeroed() };

#[inline(always)]
pub fn follow_state(context: &SockOpsContext, connections: &mut Exclusive<Connection>) {
    let port = u32::from_be(field!(context.ops, remote_port)) as u16;
    if !is_watched(port.to_be()) {
        return;
    }
    // SAFETY: the pointer is the program's context.
    let cookie = unsafe { bpf_get_socket_cookie(context.ops.cast()) };
    let operation = field!(context.ops, op);
    if operation == BPF_SOCK_OPS_TCP_CONNECT_CB {
        if let Some(service) = service_of(context, port) {
            create(context, cookie, service, connections);
        }
    } else if operation == BPF_SOCK_OPS_STATE_CB && context.arg(1) == BPF_TCP_CLOSE {
        close(cookie, connections);
    }
}

/// An agent that closes a hit connection has noticed the fault.
#[inline(always)]
pub fn note_release(context: &SockContext, connections: &mut Exclusive<Connection>) {
    // SAFETY: the pointer is the program's context.
    let cookie = unsafe { bpf_get_socket_cookie(context.sock.cast()) };
    if let Some(connection) = connections.get(&cookie)
        && connection.was_hit != 0
    {
        report::plain(EventKind::RELEASED, cookie, connection);
    }
}

/// A service that names the host comes before one that has the port on any host.
#[inline(always)]
fn service_of(context: &SockOpsContext, port: u16) -> Option<u8> {
    let ops = context.ops;
    let ipv4 = field!(ops, remote_ip4);
    let mut endpoint = Endpoint {
        address: [
            field!(ops, remote_ip6[0]),
            field!(ops, remote_ip6[1]),
            field!(ops, remote_ip6[2]),
            field!(ops, remote_ip6[3]),
        ],
        port: port.into(),
    };
    if field!(ops, family) == AF_INET {
        endpoint.address = [0, 0, MAPPED, ipv4];
    }
    if let Some(service) = lookup(&ENDPOINTS, &endpoint) {
        return Some(*service);
    }
    endpoint.address = Endpoint::ANY_HOST;
    lookup(&ENDPOINTS, &endpoint).copied()
}

#[inline(always)]
fn create(
    context: &SockOpsContext,
    cookie: u64,
    service: u8,
    connections: &mut Exclusive<Connection>,
) {
    connections.insert(cookie, &BLANK);
    let Some(connection) = connections.get(&cookie) else {
        if note_untracked() {
            warn!(context, "the table of connections is full");
        }
        return;
    };
    connection.service = service;
    if setting!(framing) != 0 && is_database(connection) {
        framing::take_slot(cookie);
    }
    // SAFETY: the first helper takes no arguments, and the second takes the program's context.
    unsafe {
        connection.born = bpf_ktime_get_ns();
        connection.netns_cookie = bpf_get_netns_cookie(context.ops.cast());
    }
    let _ = context.set_cb_flags((context.cb_flags() | BPF_SOCK_OPS_STATE_CB_FLAG) as i32);
}

/// Counts a connection that found no room. True for the first.
#[inline(always)]
pub fn note_untracked() -> bool {
    TOTALS
        .get(0)
        .is_some_and(|totals| totals.untracked.fetch_add(1) == 0)
}

#[inline(always)]
fn close(cookie: u64, connections: &mut Exclusive<Connection>) {
    let Some(connection) = connections.get(&cookie) else {
        return;
    };
    if connection.membership != Membership::NOT_TARGET {
        if setting!(framing) != 0 && triggers::went_unread(connection) {
            report::unreadable_now(Unreadable::NO_UPROBES, cookie, connection);
        }
        report::plain(EventKind::CLOSED, cookie, connection);
    }
    let _ = DECIDED.remove(cookie);
    if setting!(framing) != 0 {
        let _ = (
            UPROBE_SITES.remove(cookie),
            ISN_KEYS.remove(connection.tls.isn_key),
        );
        framing::forget(cookie);
        agent_uprobes::forget(connection.tls.session, cookie);
    }
    // A hit connection's entry waits for the release; user space removes it.
    if connection.was_hit == 0 {
        connections.remove(cookie);
    }
}
