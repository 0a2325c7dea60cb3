//! The session of each connection, made when its first bytes go by.

use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap};
use chaos_ebpf::Joined;
use chaos_ebpf::wire::{Session, repeat};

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

/// Stays all zeros: a session does not fit on the stack.
#[map]
static WIRE_BLANK: Array<SessionEntry> = Array::with_max_entries(1, 0);

impl SessionEntry {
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
        if self.in_gap == 0 && must_wait() {
            repeat(TURNS, move |_| must_wait());
        }
    }
}

/// # Safety
///
/// The program must use no other reference to a session while it uses this one.
#[inline(always)]
pub unsafe fn find<'a>(cookie: u64) -> Option<&'a mut SessionEntry> {
    // SAFETY: the kernel keeps the value's memory while the program runs. Another CPU may be in
    // the session's other half, but the halves write apart, and share only volatile words.
    WIRE_SESSIONS
        .get_ptr_mut(cookie)
        .map(|followed| unsafe { &mut *followed })
}

/// Makes the session if there is none.
///
/// # Safety
///
/// As for [`find`].
#[inline(always)]
pub unsafe fn follow<'a>(cookie: u64, joined: Joined) -> Option<&'a mut SessionEntry> {
    // SAFETY: the caller's promise.
    if let Some(followed) = unsafe { find(cookie) } {
        return Some(followed);
    }
    // It fails if the other half got there first, which serves as well.
    let created = WIRE_SESSIONS
        .insert(cookie, WIRE_BLANK.get(0)?, BPF_NOEXIST.into())
        .is_ok();
    // SAFETY: the caller's promise.
    let followed = unsafe { find(cookie) }?;
    if created && joined == Joined::AT_HANDSHAKE {
        followed.session.start_at_handshake();
    } else if created && joined == Joined::IDLE {
        followed.session.start_idle();
    }
    Some(followed)
}

/// Call it when the socket closes. Its names and texts age out of their maps.
#[inline(always)]
pub fn forget(cookie: u64) {
    // A connection that sent nothing has no session.
    let _ = WIRE_SESSIONS.remove(cookie);
}
