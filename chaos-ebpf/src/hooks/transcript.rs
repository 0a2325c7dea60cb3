//! Copies out what the framing is fed, for a run that records whole statements.

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use aya_ebpf::cty::c_void;
use aya_ebpf::helpers::generated::{bpf_ktime_get_ns, bpf_probe_read_user, bpf_skb_load_bytes};
use aya_ebpf::macros::map;
use aya_ebpf::maps::RingBuf;
use chaos_ebpf::{Directions, Excerpt, PacketContext, UprobeSite, wire};

use crate::framing::Plaintext;
use crate::global::global;
use crate::maps::{TOTALS, run_setting, setting};

/// The loader makes it large for a run that records.
#[map]
static TRANSCRIPT: RingBuf = RingBuf::with_byte_size(1 << 16, 0);

#[repr(C)]
struct Entry<const ROOM: usize> {
    excerpt: Excerpt,
    bytes: [u8; ROOM],
}

#[inline(always)]
pub fn is_on() -> bool {
    setting!(may_transcribe) != 0 && run_setting!(transcribes) != 0
}

global! {
    pub fn packet as pgchaos_transcribe_packet([skb] context: PacketContext; direction) {
        let packet = &context.packet;
        let excerpt = excerpt(context.cookie, packet.seq, packet.payload, direction, UprobeSite::NONE)?;
        // SAFETY: the packet is the program's context, and `copy` gives room for the length.
        copy(excerpt, |to, len| unsafe { bpf_skb_load_bytes(skb.cast(), packet.offset, to, len) })
    }
}

global! {
    /// For a packet that stands for a backend's read or write at `address`.
    pub fn memory as pgchaos_transcribe_memory(context: PacketContext, address: u64) {
        let (packet, direction) = (&context.packet, context.packet.direction.0.into());
        let excerpt = excerpt(context.cookie, packet.seq, packet.payload, direction, UprobeSite::NONE)?;
        // SAFETY: the helper checks the address, and `copy` gives room for the length.
        copy(excerpt, |to, len| unsafe { bpf_probe_read_user(to, len, *address as *const _) })
    }
}

#[inline(always)]
pub fn plaintext(plaintext: &mut Plaintext, direction: Directions) {
    if is_on() {
        copy_plaintext(plaintext, direction.0.into());
    }
}

global! {
    fn copy_plaintext as pgchaos_transcribe_plaintext(plaintext: Plaintext; direction) {
        let is_agent = matches!(plaintext.site, wire::UprobeSite::Agent);
        let site = if is_agent { UprobeSite::AGENT } else { UprobeSite::SERVER };
        let excerpt = excerpt(plaintext.cookie, 0, plaintext.len, direction, site)?;
        // SAFETY: the helper checks the address, and `copy` gives room for the length.
        copy(excerpt, |to, len| unsafe { bpf_probe_read_user(to, len, plaintext.address as *const _) })
    }
}

#[inline(always)]
fn excerpt(session: u64, seq: u32, len: u32, direction: u32, site: UprobeSite) -> Option<Excerpt> {
    (is_on() && len != 0).then_some(Excerpt {
        session,
        at: 0,
        seq,
        len,
        captured: 0,
        direction: Directions(direction as u8),
        site,
        padding: [0; 2],
    })
}

#[inline(always)]
fn copy(excerpt: Excerpt, read: impl Fn(*mut c_void, u32) -> i64) -> Option<()> {
    // A reservation's size must be a constant.
    let copied = match excerpt.len {
        0..=256 => copy_into::<256>(excerpt, read),
        257..=4096 => copy_into::<4096>(excerpt, read),
        _ => copy_into::<65536>(excerpt, read),
    };
    if copied.is_none() {
        TOTALS.get(0)?.lost_excerpts.fetch_add(1);
    }
    copied
}

#[inline(always)]
fn copy_into<const ROOM: usize>(
    excerpt: Excerpt,
    read: impl Fn(*mut c_void, u32) -> i64,
) -> Option<()> {
    let mut reserved = TRANSCRIPT.reserve::<Entry<ROOM>>(0)?;
    let entry = reserved.as_mut_ptr();
    // The mask shows the verifier the bounds; it changes nothing.
    let last = excerpt.len.min(ROOM as u32).wrapping_sub(1);
    let length = (core::hint::black_box(last) & (ROOM as u32 - 1)) + 1;
    // SAFETY: both fields lie in the reservation, which is aligned.
    unsafe {
        (&raw mut (*entry).excerpt).write(excerpt);
        (*entry).excerpt.at = bpf_ktime_get_ns();
        if read((&raw mut (*entry).bytes).cast(), length) == 0 {
            (*entry).excerpt.captured = length;
        }
    }
    // The run's loop turns often enough, and nothing waits for these.
    reserved.submit(BPF_RB_NO_WAKEUP.into());
    Some(())
}
