//! Reads the kernel's memory, and a process's.

use aya_ebpf::helpers::{bpf_probe_read_kernel, bpf_probe_read_user};

/// Zero if it cannot be read. `T` is made of integers.
#[inline(always)]
pub fn kernel<T: Default>(base: u64, offset: u32) -> T {
    let address = base.wrapping_add(offset.into()) as *const T;
    // SAFETY: the helper fails on a bad address, and any bits are valid integers.
    unsafe { bpf_probe_read_kernel(address) }.unwrap_or_default()
}

/// `T` is made of integers.
#[inline(always)]
pub fn user<T>(address: u64) -> Option<T> {
    // SAFETY: as for `kernel`.
    unsafe { bpf_probe_read_user(address as *const T) }.ok()
}
