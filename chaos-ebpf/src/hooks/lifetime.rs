//! Gives each connection to a service an entry, and takes it away again.

use aya_ebpf::bindings::{
    BPF_SOCK_OPS_STATE_CB, BPF_SOCK_OPS_STATE_CB_FLAG, BPF_SOCK_OPS_TCP_CONNECT_CB, BPF_TCP_CLOSE,
};
use aya_ebpf::helpers::generated::{bpf_get_netns_cookie, bpf_get_socket_cookie, bpf_ktime_get_ns};
use aya_ebpf::programs::{SockContext, SockOpsContext};
use aya_log_ebpf::warn;
use chaos_ebpf::atomic::take_number;
use chaos_ebpf::{Blindness, Connection, Endpoint, EventKind, Standing};

use crate::maps::{CONNECTIONS, DECIDED, ENDPOINTS, TAPS, TIES, TOTALS, entry, setting, slot};
use crate::socket::{AF_INET, MAPPED, field, is_watched};
use crate::{framing, reading, report};

// SAFETY: all zeros are a valid `Connection`.
static BLANK: Connection = unsafe { core::mem::zeroed() };

#[inline(always)]
pub fn follow_state(context: &SockOpsContext) {
    let port = u32::from_be(field!(context.ops, remote_port)) as u16;
    if !is_watched(port.to_be()) {
        return;
    }
    // SAFETY: the pointer is the program's context.
    let cookie = unsafe { bpf_get_socket_cookie(context.ops.cast()) };
    let operation = field!(context.ops, op);
    if operation == BPF_SOCK_OPS_TCP_CONNECT_CB {
        if let Some(service) = service_of(context, port) {
            create(context, cookie, service);
        }
    } else if operation == BPF_SOCK_OPS_STATE_CB && context.arg(1) == BPF_TCP_CLOSE {
        close(cookie);
    }
}

/// An agent that closes a hit connection has noticed the fault.
#[inline(always)]
pub fn note_release(context: &SockContext) {
    // SAFETY: the pointer is the program's context.
    let cookie = unsafe { bpf_get_socket_cookie(context.sock.cast()) };
    if let Some(connection) = entry(&CONNECTIONS, &cookie)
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
    if let Some(service) = entry(&ENDPOINTS, &endpoint) {
        return Some(*service);
    }
    endpoint.address = Endpoint::ANY_HOST;
    entry(&ENDPOINTS, &endpoint).copied()
}

#[inline(always)]
fn create(context: &SockOpsContext, cookie: u64, service: u8) {
    #[expect(
        clippy::needless_borrows_for_generic_args,
        reason = "a copy would not fit the stack"
    )]
    let _ = CONNECTIONS.insert(cookie, &BLANK, 0);
    let Some(connection) = entry(&CONNECTIONS, &cookie) else {
        if let Some(totals) = slot(&TOTALS, 0)
            && take_number(&mut totals.untracked) == 0
        {
            warn!(context, "the table of connections is full");
        }
        return;
    };
    connection.service = service;
    // SAFETY: the first helper takes no arguments, and the second takes the program's context.
    unsafe {
        connection.born = bpf_ktime_get_ns();
        connection.netns_cookie = bpf_get_netns_cookie(context.ops.cast());
    }
    let _ = context.set_cb_flags((context.cb_flags() | BPF_SOCK_OPS_STATE_CB_FLAG) as i32);
}

#[inline(always)]
fn close(cookie: u64) {
    let Some(connection) = entry(&CONNECTIONS, &cookie) else {
        return;
    };
    if connection.standing != Standing::STRANGER {
        if setting!(framing) != 0 && reading::went_unread(connection) {
            report::blind_now(Blindness::UNTAPPED, cookie, connection);
        }
        report::plain(EventKind::CLOSED, cookie, connection);
    }
    let _ = DECIDED.remove(cookie);
    if setting!(framing) != 0 {
        let _ = (TAPS.remove(cookie), TIES.remove(connection.tls.tie));
        framing::forget(cookie);
        framing::forget(connection.tls.session);
    }
    // A hit connection's entry waits for the release; user space removes it.
    if connection.was_hit == 0 {
        let _ = CONNECTIONS.remove(cookie);
    }
}
