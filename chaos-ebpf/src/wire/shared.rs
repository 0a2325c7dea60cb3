//! The words that one half of a session writes and the other reads.

use bytemuck::{Pod, Zeroable};

/// Read and written whole, and in program order. The BPF target has no atomic types.
///
/// That order binds only the compiler: on arm64 another CPU may see the accesses in any order. A
/// word that vouches for other memory takes [`Shared::publish`].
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

impl Shared<u32> {
    /// [`Self::set`], which every CPU sees after all earlier accesses and before all later ones.
    /// Linux 6.1 gives programs no barrier but an atomic instruction that returns the old value.
    #[inline(always)]
    pub fn publish(&mut self, value: u32) {
        #[cfg(target_arch = "bpf")]
        {
            use core::intrinsics::{AtomicOrdering::SeqCst, atomic_xchg};
            // SAFETY: the pointer comes from a reference.
            unsafe { atomic_xchg::<u32, { SeqCst }>(&mut self.0, value) };
        }
        #[cfg(not(target_arch = "bpf"))]
        self.set(value);
    }

    /// The same barrier, for the half that writes this word and has nothing new to write.
    #[inline(always)]
    pub fn fence(&mut self) {
        self.publish(self.get());
    }
}
