//! Probes in rustls 0.23, on each implementation of these two methods:
//!
//! ```text
//! MessageEncrypter::encrypt(&mut self, OutboundPlainMessage, seq: u64) -> Result<OutboundOpaqueMessage, Error>
//! MessageDecrypter::decrypt(&mut self, InboundOpaqueMessage, seq: u64) -> Result<InboundPlainMessage, Error>
//! ```
//!
//! rustls calls them through a trait object, so no optimisation inlines them or changes their
//! arguments. Rust promises no layout of those, so each is checked against what TLS requires of a
//! record. A build that has another is not read at all, and the run says so.

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use chaos_ebpf::{RecordStart, record_length, token};

use super::{READS, Transfer, WRITES, ciphers, take};
use crate::maps::Access;
use crate::memory::{Registers, user};

const HEADER: u64 = 5;
/// The message starts at one of so many words of a `Result`, by the size of rustls's `Error`.
const PLACES_IN_A_RESULT: u64 = 6;

/// How each kind of message ends: a `ContentType` and a `ProtocolVersion`, as Rust numbers their
/// variants.
#[repr(C)]
struct Label {
    kind: u8,
    _unknown_kind: u8,
    version: u16,
}

impl Label {
    #[inline(always)]
    fn is_application_data(address: u64) -> bool {
        const TLS_1_2: u16 = 4;
        const TLS_1_3: u16 = 5;
        const APPLICATION_DATA: u8 = 3;
        user::<Self>(address).is_some_and(|it| {
            matches!(it.version, TLS_1_2 | TLS_1_3) && it.kind == APPLICATION_DATA
        })
    }
}

#[inline(always)]
pub fn before_encrypt(registers: Registers) -> Option<()> {
    let (session, message) = (cipher(registers)?, registers.rust_argument::<2>());
    Label::is_application_data(message + 32).then_some(())?;
    let (buffer, extent) = match user::<[u64; 4]>(message)? {
        // `OutboundChunks::Single`, and `Multiple` from a vectored write.
        [0, buffer, len, _] => (buffer, len),
        [_, _, start, end] => (ciphers::SCATTERED, end.wrapping_sub(start)),
    };
    let write = Transfer {
        session,
        buffer,
        extent,
        result: registers.rust_argument::<0>(),
    };
    WRITES.insert(bpf_get_current_pid_tgid(), write, 0).ok()
}

#[inline(always)]
pub fn after_encrypt(access: &mut Access) -> Option<()> {
    let write = take(&WRITES, bpf_get_current_pid_tgid())?;
    let token = (0..PLACES_IN_A_RESULT).find_map(|word| {
        let [address, len] = user::<[u64; 2]>(write.result + 8 * word)?;
        is_overhead(len.wrapping_sub(HEADER + write.extent)).then_some(())?;
        // The header is filled in later.
        let start = user::<RecordStart>(address).filter(|it| matches!(it, [0, 0, 0, 0, 0, ..]))?;
        Some(token(&start))
    })?;
    ciphers::encrypted(write, token, access)
}

#[inline(always)]
pub fn before_decrypt(registers: Registers, access: &mut Access) -> Option<()> {
    let key = cipher(registers)?;
    let [buffer, extent] = user::<[u64; 2]>(registers.rust_argument::<2>())?;
    // The payload is still where it was received, behind its header.
    let start: RecordStart = user(buffer.wrapping_sub(HEADER))?;
    (u64::from(record_length(&start)) == HEADER + extent).then_some(())?;
    let read = Transfer {
        session: ciphers::connection_of(key, &start, access)?,
        buffer,
        extent,
        result: registers.rust_argument::<0>(),
    };
    READS.insert(bpf_get_current_pid_tgid(), read, 0).ok()
}

#[inline(always)]
pub fn after_decrypt(access: &mut Access) -> Option<()> {
    /// Under TLS 1.2, AES-GCM's payload starts with a nonce.
    const NONCE: u64 = 8;
    let read = take(&READS, bpf_get_current_pid_tgid())?;
    let (address, len) = (0..PLACES_IN_A_RESULT).find_map(|word| {
        let message = read.result + 8 * word;
        let [address, len] = user::<[u64; 2]>(message)?;
        let is_in_place = matches!(address.wrapping_sub(read.buffer), 0 | NONCE);
        (is_in_place && len < read.extent && Label::is_application_data(message + 16))
            .then_some((address, len as u32))
    })?;
    ciphers::decrypted(read.session, address, len, access)
}

/// The key of `self`.
#[inline(always)]
fn cipher(registers: Registers) -> Option<u64> {
    let key = ciphers::key_of(registers.rust_argument::<1>())?;
    if registers.rust_argument::<3>() == 0 {
        ciphers::renew(key);
    }
    Some(key)
}

/// What ChaCha20 adds under TLS 1.2, any cipher under 1.3, and AES-GCM under 1.2.
#[inline(always)]
fn is_overhead(bytes: u64) -> bool {
    matches!(bytes, 16 | 17 | 24)
}
