//! Reads the kernel's memory, a process's, and a probed function's registers.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::{bpf_probe_read_kernel, bpf_probe_read_user};

use crate::maps::setting;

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

#[derive(Clone, Copy)]
pub struct Registers(u64);

impl Registers {
    #[inline(always)]
    pub fn of(context: &impl EbpfContext) -> Self {
        Self(context.as_ptr() as u64)
    }

    #[inline(always)]
    pub fn argument<const INDEX: usize>(self) -> u64 {
        kernel(self.0, setting!(probes.arguments[INDEX]))
    }

    /// Also a result, at a return instruction.
    #[inline(always)]
    pub fn go_argument<const INDEX: usize>(self) -> u64 {
        kernel(self.0, setting!(probes.go_arguments[INDEX]))
    }

    #[inline(always)]
    pub fn goroutine(self) -> u64 {
        kernel(self.0, setting!(probes.goroutine))
    }

    #[inline(always)]
    pub fn rust_argument<const INDEX: usize>(self) -> u64 {
        kernel(self.0, setting!(probes.rust_arguments[INDEX]))
    }

    #[inline(always)]
    pub fn returned(self) -> u64 {
        kernel(self.0, setting!(probes.returned))
    }
}
