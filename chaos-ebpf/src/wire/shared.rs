//! The words that one half of a session writes and the other reads.

use bytemuck::{Pod, Zeroable};

/// Read and written whole, and in program order. The BPF target has no atomic types.
#[repr(transparent)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Shared<T>(T);

impl<T: Copy> Shared<T> {
    #[inline(always)]
    pub fn get(&self) -> T {
        // SAFETY: a reference is valid and aligned.
        unsafe { core::ptr::read_volatile(&self.0) }
    }

    #[inline(always)]
    pub fn set(&mut self, value: T) {
        // SAFETY: a reference is valid and aligned.
        unsafe { core::ptr::write_volatile(&mut self.0, value) }
    }
}
