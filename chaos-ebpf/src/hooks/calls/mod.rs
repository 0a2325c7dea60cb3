//! Copies out what the agents send to anything but the database. User space finds the HTTP
//! requests in it. These programs are loaded only for a run that compares.

pub mod openssl;
pub mod sockets;

use aya_ebpf::bindings::BPF_RB_AVAIL_DATA;
use aya_ebpf::cty::c_void;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{LruHashMap, RingBuf};
use chaos_ebpf::{PIECE_RING_BYTES, Piece, PieceKind};

use crate::maps::TOTALS;

// The loader gives each map of this module its size, in a run that captures.

#[map]
static PIECES: RingBuf = RingBuf::with_byte_size(1 << 16, 0);

/// The tokens of the ClientHellos that a probe has seen, whose library needs no more probes.
#[map]
static HELLOS: LruHashMap<u64, u8> = LruHashMap::with_max_entries(1, 0);

#[repr(C)]
struct Entry<const ROOM: usize> {
    piece: Piece,
    bytes: [u8; ROOM],
}

#[inline(always)]
fn blank(kind: PieceKind) -> Piece {
    Piece {
        kind,
        ..bytemuck::Zeroable::zeroed()
    }
}

/// Whether user space has yet to read so many eighths of the ring.
#[inline(always)]
fn is_behind_by(eighths: u32) -> bool {
    PIECES.query(BPF_RB_AVAIL_DATA.into()) > u64::from(PIECE_RING_BYTES / 8 * eighths)
}

#[inline(always)]
fn note_loss() {
    if let Some(totals) = TOTALS.get(0) {
        totals.lost_pieces.fetch_add(1);
    }
}

#[inline(always)]
fn report(piece: &Piece) {
    if PIECES.output::<Piece>(piece, 0).is_err() {
        note_loss();
    }
}

/// Leaves out the bytes if the ring is nearly full. That loses nothing in the middle of a body.
#[inline(always)]
fn report_with_bytes(piece: &Piece, read: impl Fn(*mut c_void, u32) -> i64) {
    // A reservation's size must be a constant.
    let copied = match piece.len {
        _ if is_behind_by(7) => None,
        0..=512 => copy::<512>(piece, read),
        513..=4096 => copy::<4096>(piece, read),
        4097..=16384 => copy::<16384>(piece, read),
        16385..=65536 => copy::<65536>(piece, read),
        // On loopback TCP hands down two segments of 64 KiB at once, and BIG TCP up to eight.
        65537..=131072 => copy::<131072>(piece, read),
        _ => copy::<524288>(piece, read),
    };
    if copied.is_none() {
        report(piece);
    }
}

#[inline(always)]
fn copy<const ROOM: usize>(piece: &Piece, read: impl Fn(*mut c_void, u32) -> i64) -> Option<()> {
    let mut reserved = PIECES.reserve::<Entry<ROOM>>(0)?;
    let entry = reserved.as_mut_ptr();
    // The mask shows the verifier the bounds; it changes nothing.
    let last = piece.len.min(ROOM as u32).wrapping_sub(1);
    let length = (core::hint::black_box(last) & (ROOM as u32 - 1)) + 1;
    // SAFETY: both fields lie in the reservation, which is aligned.
    unsafe {
        (&raw mut (*entry).piece).write(*piece);
        if read((&raw mut (*entry).bytes).cast(), length) == 0 {
            (*entry).piece.captured = length;
        }
    }
    reserved.submit(0);
    Some(())
}
