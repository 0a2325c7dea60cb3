//! What the probes in Go and in rustls share. They are on the functions that encrypt and decrypt
//! one record, which never block and are never tried again.
//!
//! Each direction has a cipher of its own, and neither leads to the other or to a socket. So both
//! are tied to their connection by a record that the packet hooks see too. The one that encrypts
//! names the session.

use chaos_ebpf::wire::Flags;
use chaos_ebpf::{CIPHER_SESSION, RecordStart, token};

use super::{CHANNELS, Transfer, channel_of, feed_reply, plaintext, session_of};
use crate::framing;
use crate::maps::{Access, RECORDS, lookup_lru};

/// The `buffer` of a write whose plaintext is not in one piece.
pub const SCATTERED: u64 = 0;

/// An agent may send once more before it reads a reply that has come, but hardly twice.
const MOST_UNREAD_REPLIES: u8 = 1;

#[inline(always)]
pub fn key_of(cipher: u64) -> Option<u64> {
    Some(session_of(cipher)? | CIPHER_SESSION)
}

/// Call it for a new cipher, which may have the address of one that was freed.
#[inline(always)]
pub fn renew(key: u64) {
    if CHANNELS.remove(key).is_ok() {
        framing::forget(key);
    }
}

/// `write` has become the record with this token.
#[inline(always)]
pub fn encrypted(write: Transfer, token: u64, access: &mut Access) -> Option<()> {
    let plaintext = &mut plaintext(write.session, write.buffer, write.extent as u32);
    let channel = channel_of(plaintext.cookie, &mut access.channels)?;
    // A later record may be the middle of a message.
    if !channel.opens_with(plaintext) && channel.last_token == 0 {
        channel.check_protocol(plaintext);
    }
    if channel.has_read == 0
        && (access.connections.get(&channel.cookie)).is_some_and(|it| it.awaits_reply == 0)
    {
        channel.unread_replies = channel.unread_replies.saturating_add(1);
    }
    // Without the replies, the framing would take the end of a failed transaction for a commit.
    let is_deaf = channel.has_read == 0 && channel.unread_replies > MOST_UNREAD_REPLIES;
    let missed = match is_deaf || plaintext.address == SCATTERED {
        true => Flags::LOST,
        false => Flags(0),
    };
    channel.feed_request(plaintext, token, missed, &mut access.connections)
}

/// The cookie of the connection whose record this cipher is about to decrypt.
#[inline(always)]
pub fn connection_of(key: u64, start: &RecordStart, access: &mut Access) -> Option<u64> {
    let token = token(start);
    if let Some(record) = lookup_lru(&RECORDS, &token) {
        channel_of(key, &mut access.channels)?.cookie = record.session;
        let _ = RECORDS.remove(token);
    }
    Some(access.channels.get_in(&CHANNELS, &key)?.cookie)
}

#[inline(always)]
pub fn decrypted(cookie: u64, address: u64, len: u32, access: &mut Access) -> Option<()> {
    let connection = access.connections.get(&cookie)?;
    let plaintext = &mut plaintext(connection.tls.session, address, len);
    let channel = access.channels.get_in(&CHANNELS, &plaintext.cookie)?;
    (channel.cookie == cookie).then(|| channel.has_read = 1)?;
    feed_reply(plaintext, cookie, connection);
    Some(())
}
