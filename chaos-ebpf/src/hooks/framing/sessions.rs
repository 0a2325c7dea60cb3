//! The session of each connection. A new connection gets a slot of an array if the one for its cookie
//! is free, since the verifier makes a look-up there into a few instructions. Any other gets an
//! entry of a hash table when its first bytes go by.

use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST};
use aya_ebpf::helpers::generated::bpf_probe_read_kernel;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap};
use chaos_ebpf::atomic::replace_if;
use chaos_ebpf::wire::{Session, Text, repeat};
use chaos_ebpf::{Joined, mostly, rarely};

#[repr(C)]
pub struct SessionEntry {
    pub session: Session,
    /// Ingress runs before the socket is locked, so two segments can arrive at once.
    pub reading_reply: u64,
    /// The last wait was in vain, so the bytes are lost and not merely late.
    pub in_gap: u64,
}

/// By socket cookie.
#[map]
static WIRE_SESSIONS: HashMap<u64, SessionEntry> =
    HashMap::with_max_entries(1 << 16, BPF_F_NO_PREALLOC);

#[repr(C)]
struct Slot {
    /// The cookie of its connection, or 0.
    owner: u64,
    /// Whether its first bytes have gone by. Only then is it known where it was joined.
    has_begun: u64,
    entry: SessionEntry,
}

const SLOTS: u32 = 256;

#[map]
static WIRE_SLOTS: Array<Slot> = Array::with_max_entries(SLOTS, 0);

/// Stays all zeros: a session does not fit on the stack.
#[map]
static WIRE_BLANK: Array<SessionEntry> = Array::with_max_entries(1, 0);

impl SessionEntry {
    #[inline(always)]
    fn begin(&mut self, joined: Joined) {
        if joined == Joined::AT_HANDSHAKE {
            self.session.start_at_handshake();
        } else if joined == Joined::IDLE {
            self.session.start_idle();
        }
    }

    /// On loopback and veth, a segment that seems early is mostly a few microseconds ahead of one
    /// on another CPU. To wait for that costs far less than the retransmission timeout of a drop.
    #[inline(always)]
    pub fn await_turn(&self, seq: u32) {
        const TURNS: u32 = 1 << 15;
        let must_wait = move || {
            // SAFETY: it is a reference.
            let busy = unsafe { core::ptr::read_volatile(&self.reading_reply) };
            busy != 0 || self.session.is_early_reply(seq)
        };
        if rarely(self.in_gap == 0 && must_wait()) {
            repeat(TURNS, move |_| must_wait());
        }
    }
}

/// # Safety
///
/// The program must use no other reference to a session while it uses this one.
#[inline(always)]
pub unsafe fn find<'a>(cookie: u64) -> Option<&'a mut SessionEntry> {
    // SAFETY: the caller's promise.
    match unsafe { own_slot(cookie) } {
        Some(slot) => Some(&mut slot.entry),
        // SAFETY: the caller's promise.
        None => unsafe { find_in_table(cookie) },
    }
}

/// # Safety
///
/// As for [`find`].
#[inline(always)]
unsafe fn own_slot<'a>(cookie: u64) -> Option<&'a mut Slot> {
    // SAFETY: the caller's promise.
    unsafe { slot_for(cookie) }.filter(|slot| mostly(slot.owner == cookie))
}

/// # Safety
///
/// As for [`find`].
#[inline(always)]
unsafe fn find_in_table<'a>(cookie: u64) -> Option<&'a mut SessionEntry> {
    // SAFETY: the kernel keeps the value's memory while the program runs. Another CPU may be in
    // the session's other half, but the halves write apart, and share only volatile words.
    WIRE_SESSIONS
        .get_ptr_mut(cookie)
        .map(|followed| unsafe { &mut *followed })
}

/// # Safety
///
/// As for [`find`].
#[inline(always)]
unsafe fn slot_for<'a>(cookie: u64) -> Option<&'a mut Slot> {
    // SAFETY: as in `find_in_table`. The owner changes only atomically.
    (WIRE_SLOTS.get_ptr_mut(cookie as u32 % SLOTS)).map(|slot| unsafe { &mut *slot })
}

/// Call it before the socket's first packet, when nothing else can be looking for its session.
#[inline(always)]
pub fn take_slot(cookie: u64) -> Option<()> {
    // SAFETY: the program that calls this has no other session.
    let (slot, blank) = (unsafe { slot_for(cookie) }?, WIRE_BLANK.get(0)?);
    replace_if(&mut slot.owner, 0, cookie).then_some(())?;
    let (to, from) = (&raw mut slot.entry, &raw const *blank);
    // SAFETY: both are whole entries. A failure, too, fills the first with zeros.
    unsafe { bpf_probe_read_kernel(to.cast(), size_of::<SessionEntry>() as u32, from.cast()) };
    slot.has_begun = 0;
    Some(())
}

/// Makes the session if there is none.
///
/// # Safety
///
/// As for [`find`].
#[inline(always)]
pub unsafe fn follow<'a>(cookie: u64, joined: Joined) -> Option<&'a mut SessionEntry> {
    // SAFETY: the caller's promise.
    let Some(slot) = (unsafe { own_slot(cookie) }) else {
        // SAFETY: the caller's promise.
        return unsafe { follow_in_table(cookie, joined) };
    };
    if rarely(slot.has_begun == 0) && replace_if(&mut slot.has_begun, 0, 1) {
        slot.entry.begin(joined);
    }
    Some(&mut slot.entry)
}

/// For a session that has no TCP socket, and so no slot.
///
/// # Safety
///
/// As for [`find`].
#[inline(always)]
pub unsafe fn follow_in_table<'a>(cookie: u64, joined: Joined) -> Option<&'a mut SessionEntry> {
    // SAFETY: the caller's promise.
    if let Some(followed) = unsafe { find_in_table(cookie) } {
        return Some(followed);
    }
    // It fails if the other half got there first, which serves as well.
    let created = WIRE_SESSIONS
        .insert(cookie, WIRE_BLANK.get(0)?, BPF_NOEXIST.into())
        .is_ok();
    // SAFETY: the caller's promise.
    let followed = unsafe { find_in_table(cookie) }?;
    if created {
        followed.begin(joined);
    }
    Some(followed)
}

/// The text that the request half has read last. Only that half may ask, and only to copy it at once.
#[inline(always)]
pub fn latest_text<'a>(cookie: u64) -> Option<&'a Text> {
    let slot = WIRE_SLOTS.get_ptr(cookie as u32 % SLOTS)?;
    // SAFETY: no reference to the whole session is made, and the text's one writer is the caller.
    unsafe {
        let entry = match (*slot).owner == cookie {
            true => &raw const (*slot).entry,
            false => WIRE_SESSIONS.get_ptr(cookie)?,
        };
        let session = &raw const (*entry).session;
        Some(&*session.byte_add(Session::LATEST_TEXT).cast())
    }
}

/// Call it when the socket closes. Its names and texts age out of their maps.
#[inline(always)]
pub fn forget(cookie: u64) {
    // SAFETY: only the owner is touched.
    if let Some(slot) = unsafe { slot_for(cookie) } {
        replace_if(&mut slot.owner, cookie, 0);
    }
    // A connection that sent nothing has no session.
    let _ = WIRE_SESSIONS.remove(cookie);
}
