//! Probes in rustls 0.23, on each implementation of these two methods:
//!
//! ```text
//! MessageEncrypter::encrypt(&mut self, OutboundPlainMessage, seq: u64) -> Result<OutboundOpaqueMessage, Error>
//! MessageDecrypter::decrypt(&mut self, InboundOpaqueMessage, seq: u64) -> Result<InboundPlainMessage, Error>
//! ```
//!
//! rustls calls them through a trait object, so no optimisation inlines them or changes their
//! arguments.

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use chaos_ebpf::rustls::{outbound, payload_in};
use chaos_ebpf::{Bytes, RecordStart, record_length, token};

use super::{READS, Transfer, WRITES, ciphers, take};
use crate::maps::Access;
use crate::memory::user;
use crate::registers::Registers;

const HEADER: u64 = 5;

/// An address in the current process.
struct At(u64);

impl Bytes for At {
    #[inline(always)]
    fn load<const N: usize>(&self, from: u32) -> Option<[u8; N]> {
        user(self.0.wrapping_add(from.into()))
    }
}

#[inline(always)]
pub fn before_encrypt(registers: Registers) -> Option<()> {
    let session = cipher(registers)?;
    let message = outbound(&At(registers.rust_argument::<2>()))?;
    let write = Transfer {
        session,
        buffer: message.address.unwrap_or(ciphers::SCATTERED),
        extent: message.len,
        result: registers.rust_argument::<0>(),
    };
    WRITES.insert(bpf_get_current_pid_tgid(), write, 0).ok()
}

#[inline(always)]
pub fn after_encrypt(access: &mut Access) -> Option<()> {
    let write = take(&WRITES, bpf_get_current_pid_tgid())?;
    let (address, _) = payload_in(&At(write.result), |_, len| {
        is_overhead(len.wrapping_sub(HEADER + write.extent))
    })?;
    // The header is filled in later.
    let start = user::<RecordStart>(address).filter(|it| matches!(it, [0, 0, 0, 0, 0, ..]))?;
    ciphers::encrypted(write, token(&start), access)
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
    let (address, len) = payload_in(&At(read.result), |address, len| {
        matches!(address.wrapping_sub(read.buffer), 0 | NONCE) && len < read.extent
    })?;
    ciphers::decrypted(read.session, address, len as u32, access)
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
