//! Puts each read and write of a backend on a Unix socket to the rules.
//!
//! Where a packet would be dropped, the backend is stopped: with a request that it has not looked at,
//! or before it sends a reply. It holds no lightweight lock there, so the others go on.

use chaos_ebpf::wire::{Flags, clear};
use chaos_ebpf::{
    ACK, Connection, Counted, Directions, EventKind, Login, Membership, PacketContext, Stage,
    UnixBackend, Unreadable, asks_for_encryption, ends_with_ready,
};

use super::{SIGSTOP, SIGTERM, UNIX_BACKENDS, context_of, current_pid, signal};
use crate::activity::epoch;
use crate::global::global;
use crate::maps::{Access, SWITCH, run_setting, setting};
use crate::memory::user;
use crate::registers::Registers;
use crate::rules::{self, CombinedDecision};
use crate::{framing, logins, misses, report, transcript, triggers};

#[inline(always)]
pub fn before_read(registers: Registers, access: &mut Access) -> Option<()> {
    let (backend, connection) = served(access)?;
    backend.read_into = registers.argument::<1>();
    catch_up(backend, connection);
    Some(())
}

/// Of `secure_read`, and of `secure_raw_read` within it, the first to return takes the bytes.
#[inline(always)]
pub fn after_read(registers: Registers, access: &mut Access) -> Option<()> {
    let len = u32::try_from(registers.returned()).ok()?;
    let (backend, connection) = served(access)?;
    let address = Some(core::mem::take(&mut backend.read_into)).filter(|&it| it != 0)?;
    let context = &mut context_of(backend.cookie);
    describe(backend, Directions::REQUEST, len, context);
    if holds_cut(connection, context)
        || len == 0
        || len == 8 && backend.read == 0 && user(address).is_some_and(asks_for_encryption)
    {
        return None;
    }
    backend.read = backend.read.wrapping_add(len);
    context.moment = connection.note_request(&context.packet, context.now);
    if core::mem::replace(&mut connection.tried_at_hit, epoch()) != connection.tried_at_hit {
        report::plain(EventKind::TRIED, context.cookie, connection);
    }
    read(Directions::REQUEST, address, connection, context);
    apply_rules(connection, context);
    Some(())
}

#[inline(always)]
pub fn before_write(registers: Registers, access: &mut Access) -> Option<()> {
    let (backend, connection) = served(access)?;
    let (address, len) = (registers.argument::<1>(), registers.argument::<2>() as u32);
    let is_new = backend.begin_write(address, len);
    if is_new {
        catch_up(backend, connection);
    }
    let context = &mut context_of(backend.cookie);
    describe(backend, Directions::REPLY, len, context);
    if holds_cut(connection, context) || !is_new || len == 1 && backend.read == 0 {
        return None;
    }
    backend.written = backend.written.wrapping_add(len);
    let tail = user(backend.write_end.wrapping_sub(6)).filter(|_| len >= 6);
    (backend.is_writing, backend.ends_with_ready) = (1, tail.is_some_and(ends_with_ready).into());
    read(Directions::REPLY, address, connection, context);
    if setting!(upload_rules) != 0 && connection.request_count.counted != Counted::REPLY {
        triggers::end_count_if_answered(connection, context);
    }
    backend.after_write = context.framed & run_setting!(sparing_rules);
    context.framed &= !backend.after_write;
    apply_rules(connection, context);
    Some(())
}

#[inline(always)]
pub fn before_exit(access: &mut Access) -> Option<()> {
    let (backend, connection) = served(access)?;
    report::plain(EventKind::CLOSED, backend.cookie, connection);
    UNIX_BACKENDS.remove(current_pid()).ok()
}

#[inline(always)]
fn served(access: &mut Access) -> Option<(&mut UnixBackend, &mut Connection)> {
    let backend = (access.unix_backends).get_in_table(&UNIX_BACKENDS, &current_pid())?;
    let connection = access.connections.get(&backend.cookie)?;
    Some((backend, connection))
}

#[inline(always)]
fn describe(backend: &UnixBackend, direction: Directions, len: u32, context: &mut PacketContext) {
    let packet = &mut context.packet;
    (packet.direction, packet.payload, packet.flags) = (direction, len, ACK);
    (packet.seq, packet.ack) = match direction {
        Directions::REQUEST => (backend.read, backend.written),
        _ => (backend.written, backend.read),
    };
}

global! {
    /// Sees to what has happened since the last probe: the connection has opened, or a write has
    /// been made. The rules that land then let it pass, so the backend need not stop yet.
    fn catch_up as pgchaos_catch_up_on_unix(backend: UnixBackend, connection: Connection) {
        let has_opened = connection.stage == Stage::CONNECTING;
        if !has_opened && core::mem::take(&mut backend.is_writing) == 0 || connection.cut_by != 0 {
            return None;
        }
        let context = &mut context_of(backend.cookie);
        describe(backend, Directions::REQUEST, 0, context);
        if has_opened {
            context.moment = connection.note_request(&context.packet, context.now);
        } else {
            (connection.awaits_reply, connection.last_packet) = (0, context.now);
            if backend.ends_with_ready != 0 && connection.answered_at_hit != epoch() {
                connection.answered_at_hit = epoch();
                report::plain(EventKind::ANSWERED, context.cookie, connection);
            }
            context.framed = core::mem::take(&mut backend.after_write);
            context.active &= context.framed;
        }
        if connection.membership == Membership::CHOSEN {
            rules::apply(connection, context, &mut CombinedDecision::default());
        }
        Some(())
    }
}

/// Sets `context.framed`.
#[inline(always)]
fn read(
    direction: Directions,
    mut address: u64,
    connection: &mut Connection,
    context: &mut PacketContext,
) {
    connection.last_packet = context.now;
    if connection.membership != Membership::CHOSEN {
        return;
    }
    if setting!(framing) != 0 {
        if transcript::is_on() {
            transcript::memory(context, &mut address);
        }
        let outcome = framing::read_memory(direction, address, connection.joined, context);
        context.framed = outcome.tripped;
        if outcome.flags.has(Flags::FOREIGN) {
            report::unreadable(Unreadable::NOT_POSTGRES, connection, context);
        }
        misses::report(outcome.flags, connection, context);
    }
    if setting!(authentication_rules) != 0 && connection.login != Login::OVER {
        logins::note(user(address).unwrap_or_default(), connection, context);
    }
}

#[inline(always)]
fn apply_rules(connection: &mut Connection, context: &mut PacketContext) {
    if connection.membership == Membership::CHOSEN && context.active != 0 {
        let combined = &mut CombinedDecision::default();
        clear(combined);
        rules::apply(connection, context, combined);
        if combined.dropped | combined.diverting != 0 {
            stop(connection, context, combined.dropped | combined.diverting);
        }
    }
}

/// Whether the connection is cut. Its backend then runs no further request, and until user space
/// lets it, neither replies nor learns that its client is gone.
#[inline(always)]
fn holds_cut(connection: &mut Connection, context: &mut PacketContext) -> bool {
    let is_leased = |now| SWITCH.get(0).is_some_and(|it| now < it.lease_until);
    if !connection.is_cut(context.now) || !is_leased(context.now) {
        return false;
    }
    if connection.drains == 0 {
        stop(connection, context, 0);
    } else if context.packet.direction == Directions::REQUEST && context.packet.payload != 0 {
        signal(SIGTERM);
    }
    true
}

global! {
    /// Only with its event, or nobody would resume it.
    fn stop as pgchaos_stop_backend(connection: Connection, context: PacketContext; rules) {
        let mut reserved = report::reserve()?;
        let event = report::begin(reserved.as_mut_ptr(), EventKind::STOPPED, context.cookie, connection);
        (event.packet, event.rules, event.backend) = (context.packet, rules, current_pid());
        reserved.submit(0);
        signal(SIGSTOP);
        Some(())
    }
}
