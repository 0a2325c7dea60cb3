//! Probes in OpenSSL.
//!
//! `SSL_write` has the plaintext, and calls `BIO_write` with each record that it makes of it.
//! The plaintext is fed a record at a time, since a write that fails is made again with the same
//! bytes, and goes on where it stopped.

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use chaos_ebpf::wire::Flags;
use chaos_ebpf::{RECORD_PLAINTEXT, RecordStart, encrypts, record_length, token};

use super::{
    CHANNELS, READS, Transfer, WRITES, channel_of, feed_reply, plaintext, session_of, take,
};
use crate::maps::{Access, lookup_lru};
use crate::memory::user;
use crate::registers::Registers;

/// `SSL_read` returns its count; `SSL_read_ex` stores it through a fourth argument.
#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    Plain,
    Extended,
}

#[inline(always)]
pub fn before_write(registers: Registers) -> Option<()> {
    let transfer = Transfer {
        session: session_of(registers.argument::<0>())?,
        buffer: registers.argument::<1>(),
        extent: (registers.argument::<2>() as u32).into(),
        result: 0,
    };
    WRITES.insert(bpf_get_current_pid_tgid(), transfer, 0).ok()
}

#[inline(always)]
pub fn before_record(registers: Registers, access: &mut Access) -> Option<()> {
    let write = lookup_lru(&WRITES, &bpf_get_current_pid_tgid())?;
    let start: RecordStart = user(registers.argument::<1>())?;
    let (session, token) = (write.session, token(&start));
    let channel = channel_of(session, &mut access.channels)?;
    let len = (write.extent.saturating_sub(channel.written) as u32).min(RECORD_PLAINTEXT);
    let is_whole = registers.argument::<2>() as u32 == record_length(&start);
    if len == 0 || !is_whole || !encrypts(&start, len) || token == channel.last_token {
        return None;
    }
    let plaintext = &mut plaintext(session, write.buffer + channel.written, len);
    if channel.written == 0
        && !channel.opens_with(plaintext)
        && access.connections.get(&channel.cookie).is_none()
    {
        channel.check_protocol(plaintext);
    }
    channel.written += u64::from(len);
    channel.feed_request(plaintext, token, Flags(0), &mut access.connections)
}

#[inline(always)]
pub fn after_write(registers: Registers, access: &mut Access) -> Option<()> {
    let session = take(&WRITES, bpf_get_current_pid_tgid())?.session;
    if registers.returned() as i32 > 0 {
        access.channels.get_in(&CHANNELS, &session)?.written = 0;
    }
    Some(())
}

#[inline(always)]
pub fn before_read(registers: Registers, call: Call) -> Option<()> {
    let transfer = Transfer {
        session: session_of(registers.argument::<0>())?,
        buffer: registers.argument::<1>(),
        extent: match call {
            Call::Extended => registers.argument::<3>(),
            Call::Plain => 0,
        },
        result: 0,
    };
    READS.insert(bpf_get_current_pid_tgid(), transfer, 0).ok()
}

#[inline(always)]
pub fn after_read(registers: Registers, access: &mut Access) -> Option<()> {
    let read = take(&READS, bpf_get_current_pid_tgid())?;
    let returned = Some(registers.returned() as i32).filter(|&returned| returned > 0)?;
    let len = if read.extent == 0 {
        returned as u32
    } else {
        user::<u64>(read.extent)? as u32
    };
    let cookie = access.channels.get_in(&CHANNELS, &read.session)?.cookie;
    let connection = access.connections.get(&cookie)?;
    let plaintext = &mut plaintext(read.session, read.buffer, len);
    feed_reply(plaintext, cookie, connection);
    Some(())
}
