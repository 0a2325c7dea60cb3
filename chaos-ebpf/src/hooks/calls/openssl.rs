//! Probes in the agents' OpenSSL, which pass on the plaintext of each record under the record's
//! token. User space finds that token again among the segments, and so knows the connection.
//!
//! None is a return probe. So a write that is made again after a failure, and goes on where it
//! stopped, is told from a new one by its length and its address.

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::helpers::generated::{bpf_get_current_ancestor_cgroup_id, bpf_probe_read_user};
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use chaos_ebpf::{
    PieceKind, RECORD_PLAINTEXT, RecordStart, is_client_hello, mix, record_length, token,
};

use super::{HELLOS, blank, is_behind_by, report, report_with_bytes};
use crate::maps::{lookup_lru, run_setting};
use crate::memory::user;
use crate::owner::MAX_CGROUP_DEPTH;
use crate::registers::Registers;

#[repr(C)]
#[derive(Clone, Copy)]
struct Write {
    buffer: u64,
    len: u32,
    /// How much of it has become records.
    done: u32,
    last_token: u64,
}

/// The key in [`CALL_WRITES`] of each thread's latest write.
#[map]
static CALL_WRITERS: LruHashMap<u64, u64> = LruHashMap::with_max_entries(1, 0);

/// The latest write to each `SSL` object.
#[map]
static CALL_WRITES: LruHashMap<u64, Write> = LruHashMap::with_max_entries(1, 0);

#[inline(always)]
pub fn before_write(registers: Registers) -> Option<()> {
    is_agent().then_some(())?;
    let thread = bpf_get_current_pid_tgid();
    let session = mix(registers.argument::<0>(), thread >> 32);
    let mut write = Write {
        buffer: registers.argument::<1>(),
        len: registers.argument::<2>() as u32,
        done: 0,
        last_token: 0,
    };
    if let Some(before) = lookup_lru(&CALL_WRITES, &session) {
        write.last_token = before.last_token;
        let is_the_rest = write.buffer == before.buffer + u64::from(before.done);
        if before.done < before.len && write.len == before.len && !is_the_rest {
            write.done = before.done;
        }
    }
    CALL_WRITES.insert(session, write, 0).ok()?;
    CALL_WRITERS.insert(thread, session, 0).ok()
}

#[inline(always)]
pub fn before_record(registers: Registers) -> Option<()> {
    let start: RecordStart = user(registers.argument::<1>())?;
    let token = token(&start);
    if is_client_hello(&start) && is_agent() {
        return HELLOS.insert(token, 1, 0).ok();
    }
    let session = *lookup_lru(&CALL_WRITERS, &bpf_get_current_pid_tgid())?;
    let mut write = *lookup_lru(&CALL_WRITES, &session)?;
    let len = write.len.saturating_sub(write.done).min(RECORD_PLAINTEXT);
    let is_whole = registers.argument::<2>() as u32 == record_length(&start);
    // What ChaCha20 adds under TLS 1.2, any cipher under 1.3, and AES-GCM under 1.2.
    let fits = matches!(record_length(&start).wrapping_sub(5 + len), 16 | 17 | 24);
    if len == 0 || start[0] != 0x17 || !is_whole || !fits || token == write.last_token {
        return None;
    }
    let mut piece = blank(PieceKind::PLAINTEXT);
    (piece.id, piece.len) = (token, len);
    let address = write.buffer + u64::from(write.done);
    // Node encrypts a whole body at once. What room is left goes to the starts of writes.
    if write.done != 0 && is_behind_by(6) {
        report(&piece);
    } else {
        // SAFETY: the helper checks the address, and there is room for the length.
        report_with_bytes(&piece, |to, len| unsafe {
            bpf_probe_read_user(to, len, address as *const _)
        });
    }
    (write.done, write.last_token) = (write.done + len, token);
    CALL_WRITES.insert(session, write, 0).ok()
}

/// The probes run in every process that uses the library.
#[inline(always)]
fn is_agent() -> bool {
    let agents = run_setting!(agents_cgroup);
    for level in 0..MAX_CGROUP_DEPTH {
        // SAFETY: the helper takes only a number.
        let id = unsafe { bpf_get_current_ancestor_cgroup_id(level) };
        if id == 0 || id == agents {
            return id != 0;
        }
    }
    false
}
