//! Probes in an agent's OpenSSL, for a server that is not on this host.
//!
//! `SSL_write` has the plaintext, and calls `BIO_write` with each record that it makes of it.
//! The plaintext is fed a record at a time, since a write that fails is made again with the same
//! bytes, and goes on where it stopped.

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use chaos_ebpf::wire::{self, Flags};
use chaos_ebpf::{
    AGENT_SESSION, Directions, MAX_TLS_READERS, RECORD_PLAINTEXT, Record, RecordStart, encrypts,
    mix, record_length, token,
};

use crate::framing::{self, Plaintext};
use crate::maps::{Access, PROBED_PIDS, RECORDS, lookup_lru, setting};
use crate::memory::{Registers, user};
use crate::{misses, rules, transcript};

/// `SSL_read` returns its count; `SSL_read_ex` stores it through a fourth argument.
#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    Plain,
    Extended,
}

/// A read or a write under way in a thread.
#[repr(C)]
#[derive(Clone, Copy)]
struct Transfer {
    session: u64,
    buffer: u64,
    /// For a write, its length; for an extended read, where its count goes; else 0.
    extent: u64,
}

/// What is known of one `SSL` object.
#[repr(C)]
#[derive(Default)]
pub struct Channel {
    /// The target's connection that its records were seen on, or 0.
    cookie: u64,
    last_token: u64,
    /// How much of the unfinished write has been fed.
    written: u64,
    /// It has carried another protocol, and so is not read.
    is_foreign: u32,
    /// That of its latest [`Record`].
    serial: u32,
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

#[inline(always)]
pub fn before_write(registers: Registers) -> Option<()> {
    let (thread, session) = caller(registers)?;
    let transfer = Transfer {
        session,
        buffer: registers.argument::<1>(),
        extent: (registers.argument::<2>() as u32).into(),
    };
    WRITES.insert(thread, transfer, 0).ok()
}

#[inline(always)]
pub fn before_record(registers: Registers, access: &mut Access) -> Option<()> {
    let write = lookup_lru(&WRITES, &bpf_get_current_pid_tgid())?;
    let start: RecordStart = user(registers.argument::<1>())?;
    let (session, token) = (write.session, token(&start));
    if access.channels.get_in(&CHANNELS, &session).is_none() {
        CHANNELS.insert(session, Channel::default(), 0).ok()?;
    }
    let channel = access.channels.get_in(&CHANNELS, &session)?;
    let len = (write.extent.saturating_sub(channel.written) as u32).min(RECORD_PLAINTEXT);
    let is_whole = registers.argument::<2>() as u32 == record_length(&start);
    if len == 0 || !is_whole || !encrypts(&start, len) || token == channel.last_token {
        return None;
    }
    let address = write.buffer + channel.written;
    // The object may have the address of one that was freed.
    if channel.written == 0 && is_opening(address, len) {
        (channel.cookie, channel.is_foreign) = (0, 0);
        framing::start_afresh(session);
    } else if channel.written == 0
        && access.connections.get(&channel.cookie).is_none()
        && !user(address).is_some_and(wire::starts_request)
    {
        (channel.cookie, channel.is_foreign) = (0, 1);
    }
    channel.written += u64::from(len);
    channel.last_token = token;

    let plaintext = &mut Plaintext {
        cookie: session,
        address,
        len,
        site: wire::UprobeSite::Agent,
    };
    // A foreign record is still named: if it leaves for the database, the write was the middle
    // of a message, and the channel is read from then on.
    let outcome = if channel.is_foreign == 0 {
        transcript::plaintext(plaintext, Directions::REQUEST.0.into());
        framing::read_plaintext(Directions::REQUEST, plaintext)
    } else {
        wire::Outcome::NOTHING
    };
    if outcome.tripped != 0 || channel.cookie == 0 || outcome.flags.has(Flags::MISSES) {
        channel.serial = channel.serial.wrapping_add(1);
        let record = Record {
            session,
            tripped: outcome.tripped,
            flags: outcome.flags.0.into(),
            serial: channel.serial,
            padding: 0,
        };
        RECORDS.insert(token, record, 0).ok()?;
    }
    Some(())
}

#[inline(always)]
pub fn after_write(registers: Registers, access: &mut Access) -> Option<()> {
    let thread = bpf_get_current_pid_tgid();
    let session = lookup_lru(&WRITES, &thread)?.session;
    let _ = WRITES.remove(thread);
    if registers.returned() as i32 > 0 {
        access.channels.get_in(&CHANNELS, &session)?.written = 0;
    }
    Some(())
}

#[inline(always)]
pub fn before_read(registers: Registers, call: Call) -> Option<()> {
    let (thread, session) = caller(registers)?;
    let extent = if call == Call::Extended {
        registers.argument::<3>()
    } else {
        0
    };
    READS
        .insert(
            thread,
            Transfer {
                session,
                buffer: registers.argument::<1>(),
                extent,
            },
            0,
        )
        .ok()
}

/// A reply that is read has been delivered, so only the rules that wait for that can land.
#[inline(always)]
pub fn after_read(registers: Registers, access: &mut Access) -> Option<()> {
    let thread = bpf_get_current_pid_tgid();
    let read = *lookup_lru(&READS, &thread)?;
    let _ = READS.remove(thread);
    let returned = Some(registers.returned() as i32).filter(|&returned| returned > 0)?;
    let len = if read.extent == 0 {
        returned as u32
    } else {
        user::<u64>(read.extent)? as u32
    };
    let cookie = access.channels.get_in(&CHANNELS, &read.session)?.cookie;
    let connection = access.connections.get(&cookie)?;
    let plaintext = &mut Plaintext {
        cookie: read.session,
        address: read.buffer,
        len,
        site: wire::UprobeSite::Agent,
    };
    transcript::plaintext(plaintext, Directions::REPLY.0.into());
    let outcome = framing::read_plaintext(Directions::REPLY, plaintext);
    let tripped = outcome.tripped & setting!(sparing_rules);
    let context = &mut rules::context_in_uprobe(cookie, Directions::REPLY, tripped, 0);
    misses::report(outcome.flags, connection, context);
    rules::apply_in_uprobe(connection, context, 0);
    Some(())
}

/// The thread, and the session of the `SSL` object in its first argument.
#[inline(always)]
fn caller(registers: Registers) -> Option<(u64, u64)> {
    let thread = bpf_get_current_pid_tgid();
    let pid = (thread >> 32) as u32;
    lookup_lru(&PROBED_PIDS, &pid)?;
    Some((
        thread,
        mix(registers.argument::<0>(), pid.into()) | AGENT_SESSION,
    ))
}

/// Whether these bytes are one StartupMessage or CancelRequest.
#[inline(always)]
fn is_opening(address: u64, len: u32) -> bool {
    const CANCEL: u32 = 80_877_102;
    let [length, code] = user::<[u32; 2]>(address)
        .unwrap_or_default()
        .map(u32::from_be);
    length == len && (code >> 16 == 3 || code == CANCEL)
}
