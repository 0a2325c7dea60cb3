//! Words that the CPUs share through a map.
//!
//! Rust's BPF target has no atomic read-modify-write types, so the kernel side uses the
//! intrinsics. On the host, one thread owns each word.

use core::cell::Cell;
#[cfg(target_arch = "bpf")]
use core::intrinsics::{AtomicOrdering::SeqCst, atomic_cxchg, atomic_xadd};

/// A `u64` that changes behind a shared reference, atomically in the kernel.
#[repr(transparent)]
#[derive(Default)]
pub struct Counter(Cell<u64>);

// SAFETY: there every write is atomic, and a read is one aligned load.
#[cfg(target_arch = "bpf")]
unsafe impl Sync for Counter {}

impl Counter {
    #[inline(always)]
    pub fn from_mut(word: &mut u64) -> &Self {
        // SAFETY: `Counter` is a transparent wrapper of the cell.
        unsafe { &*core::ptr::from_ref(Cell::from_mut(word)).cast() }
    }

    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.get()
    }

    /// Returns the value before.
    #[inline(always)]
    pub fn fetch_add(&self, count: u64) -> u64 {
        #[cfg(target_arch = "bpf")]
        // SAFETY: the pointer comes from a reference.
        return unsafe { atomic_xadd::<u64, u64, { SeqCst }>(self.0.as_ptr(), count) };
        #[cfg(not(target_arch = "bpf"))]
        self.0.replace(self.get() + count)
    }

    /// Stores `new` if the value is still `seen`, and says whether it did.
    #[inline(always)]
    pub fn replace_if(&self, seen: u64, new: u64) -> bool {
        #[cfg(target_arch = "bpf")]
        // SAFETY: the pointer comes from a reference.
        return unsafe {
            atomic_cxchg::<u64, { SeqCst }, { SeqCst }>(self.0.as_ptr(), seen, new).1
        };
        #[cfg(not(target_arch = "bpf"))]
        (self.get() == seen).then(|| self.0.set(new)).is_some()
    }
}

/// [`Counter::replace_if`], for a field of a connection or a session.
#[inline(always)]
pub fn replace_if(word: &mut u64, seen: u64, new: u64) -> bool {
    Counter::from_mut(word).replace_if(seen, new)
}
