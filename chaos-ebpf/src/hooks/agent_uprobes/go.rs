//! Probes in Go's crypto/tls, on these two methods:
//!
//! ```go
//! func (hc *halfConn) encrypt(record, payload []byte, rand io.Reader) ([]byte, error)
//! func (hc *halfConn) decrypt(record []byte) ([]byte, recordType, error)
//! ```
//!
//! A return probe changes an address on the stack, and Go aborts when it next walks or moves that
//! stack. So the probes for a return are ordinary ones, on each return instruction.
//!
//! A call is known by its goroutine, which may return on another thread. Its first instruction
//! runs again after the stack has grown, so the probes there can be repeated. What they keep is on
//! the heap, which does not move: each buffer is passed to a method of an interface.

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use chaos_ebpf::{RecordStart, mix, record_length, token};

use super::{READS, Transfer, WRITES, ciphers, take};
use crate::maps::Access;
use crate::memory::user;
use crate::registers::Registers;

const HANDSHAKE: u8 = 0x16;
const APPLICATION_DATA: u8 = 0x17;
const CLIENT_HELLO: u8 = 1;
const SERVER_HELLO: u8 = 2;

#[inline(always)]
pub fn before_encrypt(registers: Registers) -> Option<()> {
    let session = ciphers::key_of(registers.go_argument::<0>())?;
    let [kind, _, _, high, low] = user::<[u8; 5]>(registers.go_argument::<1>())?;
    let (buffer, extent) = (registers.go_argument::<4>(), registers.go_argument::<5>());
    if kind == HANDSHAKE && matches!(user(buffer), Some(CLIENT_HELLO | SERVER_HELLO)) {
        ciphers::renew(session);
    }
    // The header gives the payload's length, unless this Go passes other arguments.
    if kind != APPLICATION_DATA || extent != u64::from(u16::from_be_bytes([high, low])) {
        return None;
    }
    let write = Transfer {
        session,
        buffer,
        extent,
        result: 0,
    };
    WRITES.insert(caller(registers), write, 0).ok()
}

#[inline(always)]
pub fn after_encrypt(registers: Registers, access: &mut Access) -> Option<()> {
    let write = take(&WRITES, caller(registers))?;
    let start: RecordStart = user(registers.go_argument::<0>())?;
    (registers.go_argument::<1>() == u64::from(record_length(&start))).then_some(())?;
    ciphers::encrypted(write, token(&start), access)
}

#[inline(always)]
pub fn before_decrypt(registers: Registers, access: &mut Access) -> Option<()> {
    let key = ciphers::key_of(registers.go_argument::<0>())?;
    let start: RecordStart = user(registers.go_argument::<1>())?;
    if start[0] == HANDSHAKE {
        ciphers::renew(key);
    }
    let read = Transfer {
        session: ciphers::connection_of(key, &start, access)?,
        buffer: 0,
        extent: registers.go_argument::<2>(),
        result: 0,
    };
    READS.insert(caller(registers), read, 0).ok()
}

#[inline(always)]
pub fn after_decrypt(registers: Registers, access: &mut Access) -> Option<()> {
    let read = take(&READS, caller(registers))?;
    let len = registers.go_argument::<1>();
    if registers.go_argument::<3>() as u8 != APPLICATION_DATA || len >= read.extent {
        return None;
    }
    let address = registers.go_argument::<0>();
    ciphers::decrypted(read.session, address, len as u32, access)
}

#[inline(always)]
fn caller(registers: Registers) -> u64 {
    mix(registers.goroutine(), bpf_get_current_pid_tgid() >> 32)
}
