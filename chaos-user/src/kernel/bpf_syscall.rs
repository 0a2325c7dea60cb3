//! bpf(2), for what aya does not offer.

use std::io;

use aya_obj::generated::{bpf_attr, bpf_cmd};

/// `fill` is given attributes that are all zeros.
///
/// # Safety
///
/// The addresses that `fill` stores must be valid for what the command reads and writes there.
pub unsafe fn bpf(command: bpf_cmd, fill: impl FnOnce(&mut bpf_attr)) -> io::Result<i32> {
    // SAFETY: every field is an integer.
    let mut attributes: bpf_attr = unsafe { std::mem::zeroed() };
    fill(&mut attributes);
    let (at, size) = (&raw mut attributes, size_of::<bpf_attr>());
    // SAFETY: the caller's promise.
    let outcome = unsafe { libc::syscall(libc::SYS_bpf, command as i32, at, size) };
    Ok(nix::errno::Errno::result(outcome)? as i32)
}

pub fn address<T>(pointer: *const T) -> u64 {
    pointer.expose_provenance() as u64
}
