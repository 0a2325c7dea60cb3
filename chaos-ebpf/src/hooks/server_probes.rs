//! Probes in a Postgres backend, which read a TLS connection whatever its driver.
//!
//! Reads are taken from `be_tls_read`, which never blocks: a backend that was waiting in
//! `secure_read` when the probes were attached would return from it unseen. Writes are taken
//! from `secure_write`, since `be_tls_write` is given the same bytes again after a full socket.

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::helpers::generated::bpf_get_current_task;
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use chaos_ebpf::{Connection, Directions, Tap, tie, wire};

use crate::framing::{self, Plaintext};
use crate::maps::{CONNECTIONS, TIES, entry, recent, setting};
use crate::memory::{Registers, kernel, user};
use crate::{reading, rules, transcript};

#[repr(C)]
#[derive(Clone, Copy)]
struct Backend {
    /// The arguments of the read under way.
    port: u64,
    buffer: u64,
    tie: u64,
}

#[map]
static BACKENDS: LruHashMap<u64, Backend> = LruHashMap::with_max_entries(1 << 14, 0);

struct Tied {
    cookie: u64,
    connection: &'static mut Connection,
    /// The sequence number of the next byte that the backend writes.
    write_seq: u32,
}

/// Claims the connection before its handshake could be held for user space to look.
#[inline(always)]
pub fn before_handshake(registers: Registers) -> Option<()> {
    let tcp = socket_of(registers.argument::<0>())?;
    let connection = entry(&CONNECTIONS, entry(&TIES, &tie_of(tcp))?)?;
    if connection.tls.tap == Tap::UNDECIDED {
        connection.tls.tap = Tap::SERVER;
    }
    Some(())
}

#[inline(always)]
pub fn before_read(registers: Registers) {
    let (thread, port, buffer) = (
        bpf_get_current_pid_tgid(),
        registers.argument::<0>(),
        registers.argument::<1>(),
    );
    match recent(&BACKENDS, &thread) {
        Some(backend) => (backend.port, backend.buffer) = (port, buffer),
        None => drop(BACKENDS.insert(
            thread,
            Backend {
                port,
                buffer,
                tie: 0,
            },
            0,
        )),
    }
}

#[inline(always)]
pub fn after_read(registers: Registers) -> Option<()> {
    let len = u32::try_from(registers.returned())
        .ok()
        .filter(|&len| len != 0)?;
    let thread = bpf_get_current_pid_tgid();
    let backend = recent(&BACKENDS, &thread)?;
    let Tied {
        cookie,
        connection,
        write_seq,
    } = tied(backend.port, backend)?;
    let plaintext = &mut Plaintext {
        cookie,
        address: backend.buffer,
        len,
        tap: wire::Tap::Server,
    };
    transcript::plaintext(plaintext, Directions::REQUEST.0.into());
    let outcome = framing::request_plaintext(plaintext);
    let occasion =
        &mut rules::occasion_in_probe(cookie, Directions::REQUEST, outcome.tripped, write_seq);
    reading::report_blindness(outcome.flags, connection, occasion);
    rules::apply_in_probe(connection, occasion, (thread >> 32) as u32);
    Some(())
}

/// The rules land in the ingress hook, on the record that this write makes.
#[inline(always)]
pub fn before_write(registers: Registers) -> Option<()> {
    let backend = recent(&BACKENDS, &bpf_get_current_pid_tgid())?;
    let Tied {
        cookie,
        connection,
        write_seq,
    } = tied(registers.argument::<0>(), backend)?;
    let (address, len) = (registers.argument::<1>(), registers.argument::<2>() as u32);
    let plaintext = &mut Plaintext {
        cookie,
        address,
        len,
        tap: wire::Tap::Server,
    };
    transcript::plaintext(plaintext, Directions::REPLY.0.into());
    let tripped = framing::reply_plaintext(plaintext).tripped;
    if tripped != 0 {
        // A record has at least this much more than its plaintext, and is of no use until whole.
        const OVERHEAD: u32 = 21;
        connection
            .tls
            .reply
            .add(tripped, write_seq.wrapping_add(len + OVERHEAD));
    }
    Some(())
}

/// The target's connection that this backend serves.
#[inline(always)]
fn tied(port: u64, backend: &mut Backend) -> Option<Tied> {
    let tcp = socket_of(port)?;
    let read = tie_of(tcp);
    // Another CPU may be halfway through one half, but not through both.
    let differs = read ^ backend.tie;
    let tie = if differs as u32 == 0 || differs >> 32 == 0 {
        backend.tie
    } else {
        read
    };
    let cookie = *entry(&TIES, &tie)?;
    backend.tie = tie;
    let connection =
        entry(&CONNECTIONS, &cookie).filter(|connection| connection.tls.tap == Tap::SERVER)?;
    connection.tls.is_fed = 1;
    Some(Tied {
        cookie,
        connection,
        write_seq: kernel(tcp, setting!(probes.write_seq)),
    })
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
fn tie_of(tcp: u64) -> u64 {
    let (first, second) = (read_tie(tcp), read_tie(tcp));
    if first == second {
        first
    } else {
        read_tie(tcp)
    }
}

#[inline(always)]
fn read_tie(tcp: u64) -> u64 {
    tie(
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
