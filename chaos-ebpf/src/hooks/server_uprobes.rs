//! Probes in a Postgres backend, which read a TLS connection whatever its driver.
//!
//! Reads are taken from `secure_read`, or from `be_tls_read` within it, or from both: the first to
//! return with bytes takes them. Writes are taken from `secure_write`, since `be_tls_write` is
//! given the same bytes again after a full socket.

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::helpers::generated::bpf_get_current_task;
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use chaos_ebpf::wire::{self, Flags};
use chaos_ebpf::{Connection, Directions, MAX_TLS_READERS, UprobeSite, isn_key, mostly, rarely};

use crate::framing::{self, Plaintext};
use crate::maps::{Access, Exclusive, ISN_KEYS, lookup, setting};
use crate::memory::{kernel, user};
use crate::registers::Registers;
use crate::{misses, rules, transcript};

#[repr(C)]
pub struct Backend {
    /// The arguments of the read under way; no buffer once its bytes are taken.
    port: u64,
    buffer: u64,
    /// Its socket, and the cookie of the agent's end.
    tcp: u64,
    cookie: u64,
    /// When the process that these two belong to started, since a later one may have its PID.
    started: u64,
}

#[map]
static BACKENDS: LruHashMap<u64, Backend> = LruHashMap::with_max_entries(MAX_TLS_READERS, 0);

/// Claims the connection before its handshake could be held for user space to look.
#[inline(always)]
pub fn before_handshake(registers: Registers, access: &mut Access) -> Option<()> {
    let tcp = socket_of(registers.argument::<0>())?;
    let connection = access
        .connections
        .get(lookup(&ISN_KEYS, &isn_key_of(tcp))?)?;
    if connection.tls.site == UprobeSite::UNDECIDED {
        connection.tls.site = UprobeSite::SERVER;
    }
    Some(())
}

#[inline(always)]
pub fn before_read(registers: Registers, access: &mut Access) {
    let (thread, port, buffer) = (
        bpf_get_current_pid_tgid(),
        registers.argument::<0>(),
        registers.argument::<1>(),
    );
    match access.backends.get_in(&BACKENDS, &thread) {
        Some(backend) => (backend.port, backend.buffer) = (port, buffer),
        None => drop(BACKENDS.insert(
            thread,
            Backend {
                port,
                buffer,
                tcp: 0,
                cookie: 0,
                started: 0,
            },
            0,
        )),
    }
}

#[inline(always)]
pub fn after_read(registers: Registers, access: &mut Access) -> Option<()> {
    let len = u32::try_from(registers.returned())
        .ok()
        .filter(|&len| len != 0)?;
    let thread = bpf_get_current_pid_tgid();
    let backend = access.backends.get_in(&BACKENDS, &thread)?;
    let address = Some(core::mem::take(&mut backend.buffer)).filter(|&address| address != 0)?;
    let connection = served_by(backend, backend.port, &mut access.connections)?;
    let cookie = backend.cookie;
    let plaintext = &mut Plaintext {
        cookie,
        address,
        len,
        site: wire::UprobeSite::Server,
    };
    if connection.is_encrypted() {
        transcript::plaintext(plaintext, Directions::REQUEST);
    }
    let outcome = framing::read_plaintext(Directions::REQUEST, plaintext);
    if mostly(outcome.tripped == 0 && !outcome.flags.has(Flags::MISSES)) {
        return Some(());
    }
    let context = &mut rules::context_in_uprobe(
        cookie,
        Directions::REQUEST,
        outcome.tripped,
        backend.write_seq(),
    );
    misses::report(outcome.flags, connection, context);
    rules::apply_in_uprobe(connection, context, (thread >> 32) as u32);
    Some(())
}

/// The rules land in the ingress hook, on the record that this write makes.
#[inline(always)]
pub fn before_write(registers: Registers, access: &mut Access) -> Option<()> {
    let backend = access
        .backends
        .get_in(&BACKENDS, &bpf_get_current_pid_tgid())?;
    let connection = served_by(backend, registers.argument::<0>(), &mut access.connections)?;
    let cookie = backend.cookie;
    let (address, len) = (registers.argument::<1>(), registers.argument::<2>() as u32);
    let plaintext = &mut Plaintext {
        cookie,
        address,
        len,
        site: wire::UprobeSite::Server,
    };
    transcript::plaintext(plaintext, Directions::REPLY);
    let wire::Outcome { tripped, flags, .. } =
        framing::read_plaintext(Directions::REPLY, plaintext);
    if rarely(flags.has(Flags::MISSES)) {
        let context = &mut rules::context_in_uprobe(cookie, Directions::REPLY, 0, 0);
        misses::report(flags, connection, context);
    }
    if rarely(tripped != 0) {
        // A record has at least this much more than its plaintext, and is of no use until whole.
        const OVERHEAD: u32 = 21;
        connection
            .tls
            .reply
            .add(tripped, backend.write_seq().wrapping_add(len + OVERHEAD));
    }
    Some(())
}

/// The target's connection that this backend serves.
#[inline(always)]
fn served_by<'a>(
    backend: &mut Backend,
    port: u64,
    connections: &'a mut Exclusive<Connection>,
) -> Option<&'a mut Connection> {
    // SAFETY: the helper takes no arguments.
    let started = kernel(
        unsafe { bpf_get_current_task() },
        setting!(task.start_boottime),
    );
    if rarely(backend.started != started) {
        backend.tcp = socket_of(port)?;
        backend.cookie = *lookup(&ISN_KEYS, &isn_key_of(backend.tcp))?;
        backend.started = started;
    }
    let connection = connections.get(&backend.cookie)?;
    (connection.tls.site == UprobeSite::SERVER).then(|| {
        connection.tls.is_fed = 1;
        connection
    })
}

impl Backend {
    /// The sequence number of the next byte that it writes.
    #[inline(always)]
    fn write_seq(&self) -> u32 {
        kernel(self.tcp, setting!(probes.write_seq))
    }
}

/// The address of the `tcp_sock`. A `Port` begins with its descriptor in every Postgres.
#[inline(always)]
fn socket_of(port: u64) -> Option<u64> {
    // SAFETY: the helper takes no arguments.
    let files = kernel(
        unsafe { bpf_get_current_task() },
        setting!(probes.descriptors[0]),
    );
    let table = kernel(
        kernel(files, setting!(probes.descriptors[1])),
        setting!(probes.descriptors[2]),
    );
    let file = kernel(table, user::<u32>(port)?.wrapping_mul(8));
    Some(kernel(
        kernel(file, setting!(probes.socket[0])),
        setting!(probes.socket[1]),
    ))
}

/// A packet can arrive between two of the fields' reads, and on a busy host the probe can be
/// preempted there. A second reading that agrees shows that none did.
#[inline(always)]
fn isn_key_of(tcp: u64) -> u64 {
    let (first, second) = (read_isn_key(tcp), read_isn_key(tcp));
    if first == second {
        first
    } else {
        read_isn_key(tcp)
    }
}

#[inline(always)]
fn read_isn_key(tcp: u64) -> u64 {
    isn_key(
        (
            kernel(tcp, setting!(probes.rcv_nxt)),
            kernel(tcp, setting!(probes.bytes_received)),
        ),
        (
            kernel(tcp, setting!(probes.snd_una)),
            kernel(tcp, setting!(probes.bytes_acked)),
        ),
    )
}
