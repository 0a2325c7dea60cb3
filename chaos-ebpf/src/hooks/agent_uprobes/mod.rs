//! Probes in an agent's TLS library, for a server that is not on this host.
//!
//! Each library's file finds the plaintext and the ciphertext of a record. This one feeds the first
//! to the framing, and keeps the outcome under a token of the second until the record leaves.

mod ciphers;
pub mod go;
pub mod openssl;
pub mod rustls;

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use chaos_ebpf::wire::{self, Flags};
use chaos_ebpf::{
    AGENT_SESSION, CIPHER_SESSION, Connection, Directions, MAX_TLS_READERS, Record, mix,
};

use crate::framing::{self, Plaintext};
use crate::maps::{Access, Exclusive, PROBED_PIDS, RECORDS, lookup_lru, run_setting};
use crate::memory::user;
use crate::{misses, rules, transcript};

/// A read or a write under way in a thread or a goroutine.
#[repr(C)]
#[derive(Clone, Copy)]
struct Transfer {
    /// For a cipher that decrypts, the socket's cookie.
    session: u64,
    buffer: u64,
    /// For a write, its length; for OpenSSL's extended read, where its count goes.
    extent: u64,
    /// Where rustls returns its result.
    result: u64,
}

/// What is known of one `SSL` object, or of one cipher.
#[repr(C)]
#[derive(Default)]
pub struct Channel {
    /// The target's connection that its records were seen on, or 0.
    cookie: u64,
    last_token: u64,
    /// How much of OpenSSL's unfinished write has been fed.
    written: u64,
    /// That of its latest [`Record`].
    serial: u32,
    /// It has carried another protocol, and so is not read.
    is_foreign: u16,
    /// For a cipher that encrypts: whether any reply has been read, and how many came before.
    has_read: u8,
    unread_replies: u8,
}

#[map]
static WRITES: LruHashMap<u64, Transfer> = LruHashMap::with_max_entries(MAX_TLS_READERS, 0);

#[map]
static READS: LruHashMap<u64, Transfer> = LruHashMap::with_max_entries(MAX_TLS_READERS, 0);

#[map]
static CHANNELS: LruHashMap<u64, Channel> = LruHashMap::with_max_entries(MAX_TLS_READERS, 0);

#[inline(always)]
pub fn bind(session: u64, cookie: u64, access: &mut Access) {
    if let Some(channel) = access.channels.get_in(&CHANNELS, &session) {
        (channel.cookie, channel.is_foreign) = (cookie, 0);
    }
}

/// Call it when a socket closes. That can be long after the agent has freed the object, and has
/// made another at its address, whose session must stay.
#[inline(always)]
pub fn forget(session: u64, cookie: u64) {
    // SAFETY: this runs only in the program for a socket's state, which borrows no other channel.
    let channels = &mut unsafe { Access::new() }.channels;
    let channel = channels.get_in(&CHANNELS, &session);
    if channel.is_none_or(|it| it.cookie == cookie || it.is_foreign != 0) {
        framing::forget(session);
    }
}

/// The key of the object at this address, if the current process is one whose library is read.
#[inline(always)]
fn session_of(object: u64) -> Option<u64> {
    let pid = (bpf_get_current_pid_tgid() >> 32) as u32;
    lookup_lru(&PROBED_PIDS, &pid)?;
    Some(mix(object, pid.into()) & !CIPHER_SESSION | AGENT_SESSION)
}

#[inline(always)]
fn channel_of(session: u64, channels: &mut Exclusive<Channel>) -> Option<&mut Channel> {
    if channels.get_in(&CHANNELS, &session).is_none() {
        CHANNELS.insert(session, Channel::default(), 0).ok()?;
    }
    channels.get_in(&CHANNELS, &session)
}

#[inline(always)]
fn plaintext(session: u64, address: u64, len: u32) -> Plaintext {
    Plaintext {
        cookie: session,
        address,
        len,
        site: wire::UprobeSite::Agent,
    }
}

impl Channel {
    /// Starts a new session if these bytes are one StartupMessage or CancelRequest, since the
    /// object may have the address of one that was freed.
    #[inline(always)]
    fn opens_with(&mut self, plaintext: &Plaintext) -> bool {
        const CANCEL: u32 = 80_877_102;
        let [length, code] = user::<[u32; 2]>(plaintext.address)
            .unwrap_or_default()
            .map(u32::from_be);
        let is_opening = length == plaintext.len && (code >> 16 == 3 || code == CANCEL);
        if is_opening {
            (self.cookie, self.is_foreign) = (0, 0);
            framing::start_afresh(plaintext.cookie);
        }
        is_opening
    }

    /// Leaves the channel alone from here on, unless these bytes start like a Postgres message.
    #[inline(always)]
    fn check_protocol(&mut self, plaintext: &Plaintext) {
        if !user(plaintext.address).is_some_and(wire::starts_request) {
            (self.cookie, self.is_foreign) = (0, 1);
        }
    }

    /// Reads the plaintext of the record that has this token. `missed` is reported with it.
    #[inline(always)]
    fn feed_request(
        &mut self,
        plaintext: &mut Plaintext,
        token: u64,
        missed: Flags,
        connections: &mut Exclusive<Connection>,
    ) -> Option<()> {
        self.last_token = token;
        // A foreign record is still named: if it leaves for the database, the write was the middle
        // of a message, and the channel is read from then on.
        let mut outcome = wire::Outcome::NOTHING;
        if self.is_foreign == 0 {
            transcript::plaintext(plaintext, Directions::REQUEST);
            outcome = framing::read_plaintext(Directions::REQUEST, plaintext);
        }
        outcome.flags |= missed;
        // If an earlier record is never found, it is this one's serial that shows the gap.
        let is_awaited =
            (connections.get(&self.cookie)).is_none_or(|it| it.tls.serial != self.serial);
        if outcome.tripped != 0 || is_awaited || outcome.flags.has(Flags::MISSES) {
            self.serial = self.serial.wrapping_add(1);
            let record = Record {
                session: plaintext.cookie,
                tripped: outcome.tripped,
                flags: outcome.flags.0.into(),
                serial: self.serial,
                padding: 0,
            };
            RECORDS.insert(self.last_token, record, 0).ok()?;
        }
        Some(())
    }
}

/// A reply that is read has been delivered, so only the rules that wait for that can land.
#[inline(always)]
fn feed_reply(plaintext: &mut Plaintext, cookie: u64, connection: &mut Connection) {
    transcript::plaintext(plaintext, Directions::REPLY);
    let outcome = framing::read_plaintext(Directions::REPLY, plaintext);
    let tripped = outcome.tripped & run_setting!(sparing_rules);
    let context = &mut rules::context_in_uprobe(cookie, Directions::REPLY, tripped, 0);
    misses::report(outcome.flags, connection, context);
    rules::apply_in_uprobe(connection, context, 0);
}

/// Ends the transfer that `caller` has under way.
#[inline(always)]
fn take(transfers: &'static LruHashMap<u64, Transfer>, caller: u64) -> Option<Transfer> {
    let transfer = *lookup_lru(transfers, &caller)?;
    let _ = transfers.remove(caller);
    Some(transfer)
}
