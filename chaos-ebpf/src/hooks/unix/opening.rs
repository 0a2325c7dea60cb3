//! Tells, as a backend starts, whether it serves one of the target's over a Unix socket.

use aya_ebpf::helpers::generated::{bpf_get_current_task, bpf_ktime_get_ns, bpf_probe_read_kernel};
use bytemuck::Zeroable;
use chaos_ebpf::wire::repeat;
use chaos_ebpf::{Connection, EventKind, Firing, Membership, Stage, UNIX_COOKIE, UnixBackend};

use super::{SIGSTOP, UNIX_BACKENDS, current_pid, signal};
use crate::lifetime::{BLANK, note_untracked};
use crate::maps::{CGROUPS, Exclusive, SWITCH, TOTALS, lookup, setting};
use crate::memory::kernel;
use crate::owner::{self, MAX_CGROUP_DEPTH};
use crate::report;

/// The postmaster accepts into its lowest free descriptor, and listens on 64 at most.
const MOST_DESCRIPTORS: u32 = 256;
const AF_UNIX: u16 = 1;
const S_IFMT: u16 = 0o170_000;
const S_IFSOCK: u16 = 0o140_000;
/// Of `sun_family`, and of `sun_path`.
const FAMILY_BYTES: u32 = 2;
const PATH_BYTES: usize = 108;

/// Only an event is sent for a connection whose owner the kernel cannot tell. If it is an agent's,
/// user space adopts it.
#[inline(always)]
pub fn before_session(connections: &mut Exclusive<Connection>) -> Option<()> {
    let pid = current_pid();
    // An earlier backend with this PID may have been killed.
    let _ = UNIX_BACKENDS.remove(pid);
    let socket = accepted_socket()?;
    let peer: u64 = kernel(socket, setting!(unix.peer));
    let file = kernel(kernel(peer, setting!(unix.file[0])), setting!(unix.file[1]));
    let inode: u32 = kernel(kernel(file, setting!(unix.f_inode)), setting!(unix.i_ino));
    let cookie = (inode != 0).then_some(UNIX_COOKIE | u64::from(inode))?;
    let (totals, switch) = (TOTALS.get(0)?, SWITCH.get(0)?);

    let mut reserved = report::reserve::<Firing>()?;
    let opened = reserved.as_mut_ptr();
    let event = report::begin(opened.cast(), EventKind::OPENED, cookie, &BLANK);
    let link: u64 = kernel(
        kernel(socket, setting!(unix.sk_peer_pid)),
        setting!(unix.tasks),
    );
    let cgroup = kernel(peer, setting!(unix.sk_cgrp_data));
    let task = link.wrapping_sub(setting!(unix.pid_links).into());
    owner::identify_task(task, || by_cgroup(cgroup), event);
    (event.cgroup, event.backend, event.passed) = (id_of(cgroup), pid, 1);
    if event.membership == Membership::NOT_TARGET {
        reserved.discard(0);
        return None;
    }
    if event.membership == Membership::CHOSEN {
        event.ordinal = totals.connections.fetch_add(1);
    }
    if event.membership != Membership::UNDECIDED {
        if create(pid, cookie, event.membership, event.ordinal, connections).is_none() {
            reserved.discard(0);
            note_untracked();
            return None;
        }
        // It waits for user space to attach the other probes, so that they miss nothing.
        event.passed = (switch.reads_unix_sockets != 0 || event.at >= switch.attended_until).into();
    }
    let stops = event.passed == 0;
    copy_path(socket, opened);
    reserved.submit(0);
    if stops {
        signal(SIGSTOP);
    }
    Some(())
}

#[inline(always)]
fn create(
    pid: u32,
    cookie: u64,
    membership: Membership,
    ordinal: u64,
    connections: &mut Exclusive<Connection>,
) -> Option<()> {
    connections.insert(cookie, &BLANK);
    let connection = connections.get(&cookie)?;
    (connection.membership, connection.ordinal) = (membership, ordinal);
    // SAFETY: the helper takes no arguments.
    connection.born = unsafe { bpf_ktime_get_ns() };
    (connection.stage, connection.last_packet) = (Stage::CONNECTING, connection.born);
    let backend = UnixBackend {
        cookie,
        ..UnixBackend::zeroed()
    };
    let inserted = UNIX_BACKENDS.insert(pid, backend, 0).ok();
    inserted.or_else(|| {
        connections.remove(cookie);
        None
    })
}

/// The `sock` of the backend's client, if that came through the database's Unix socket. No version's
/// arguments need to be known: the backend has closed the listeners, so one descriptor has that name.
#[inline(always)]
fn accepted_socket() -> Option<u64> {
    // SAFETY: the helper takes no arguments.
    let task = unsafe { bpf_get_current_task() };
    let files = kernel(task, setting!(probes.descriptors[0]));
    let table = kernel(files, setting!(probes.descriptors[1]));
    let count: u32 = kernel(table, setting!(unix.max_fds));
    let descriptors: u64 = kernel(table, setting!(probes.descriptors[2]));
    let mut found = 0;
    repeat(count.min(MOST_DESCRIPTORS), |descriptor| {
        found = socket_if_named(kernel(descriptors, descriptor.wrapping_mul(8))).unwrap_or(0);
        found == 0
    });
    (found != 0).then_some(found)
}

#[inline(always)]
fn socket_if_named(file: u64) -> Option<u64> {
    let inode = kernel(
        Some(file).filter(|&file| file != 0)?,
        setting!(unix.f_inode),
    );
    let socket = kernel(
        kernel(file, setting!(probes.socket[0])),
        setting!(probes.socket[1]),
    );
    if kernel::<u16>(inode, setting!(unix.i_mode)) & S_IFMT != S_IFSOCK
        || kernel::<u16>(socket, setting!(unix.skc_family)) != AF_UNIX
    {
        return None;
    }
    let (start, len) = path_of(socket);
    let last = kernel(start.wrapping_sub(16), len);
    setting!(socket_name).matches(last).then_some(socket)
}

/// Its address, and its length without the zero that ends any but an abstract one.
#[inline(always)]
fn path_of(socket: u64) -> (u64, u32) {
    let address: u64 = kernel(socket, setting!(unix.addr));
    let start = address.wrapping_add((setting!(unix.name) + FAMILY_BYTES).into());
    let len = kernel::<u32>(address, setting!(unix.len)).saturating_sub(FAMILY_BYTES);
    (
        start,
        len.saturating_sub((kernel::<u8>(start, 0) != 0).into()),
    )
}

/// `opened` is a reservation.
#[inline(always)]
fn copy_path(socket: u64, opened: *mut Firing) {
    const { assert!(PATH_BYTES <= chaos_ebpf::wire::TEXT_BYTES) };
    let (start, len) = path_of(socket);
    // SAFETY: the text is within the reservation and has room for any path; the helper checks the source.
    unsafe {
        let text = &raw mut (*opened).statement;
        let to = (&raw mut (*text).bytes).cast();
        let failed = bpf_probe_read_kernel(to, PATH_BYTES as u32, start as *const _);
        (*text).len = if failed == 0 { len } else { 0 };
    }
}

/// The innermost cgroup that is known decides.
#[inline(always)]
fn by_cgroup(mut cgroup: u64) -> Membership {
    for _ in 0..MAX_CGROUP_DEPTH {
        if cgroup == 0 {
            break;
        }
        if let Some(membership) = lookup(&CGROUPS, &id_of(cgroup)) {
            return *membership;
        }
        cgroup = kernel(cgroup, setting!(unix.parent));
    }
    Membership::UNDECIDED
}

#[inline(always)]
fn id_of(cgroup: u64) -> u64 {
    kernel(kernel(cgroup, setting!(unix.kn)), setting!(unix.id))
}
