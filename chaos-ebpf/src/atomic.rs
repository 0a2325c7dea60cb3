//! Counters that the CPUs share through a map.
//!
//! Rust's BPF target has no atomic read-modify-write types, so the kernel side uses the
//! intrinsics. On the host, the exclusive reference is all the protection needed.

#[cfg(target_arch = "bpf")]
use core::intrinsics::{AtomicOrdering::SeqCst, atomic_cxchg, atomic_xadd};

/// Adds one, and returns the value before.
#[inline(always)]
pub fn take_number(counter: &mut u64) -> u64 {
    take_numbers(counter, 1)
}

/// Adds `count`, and returns the value before.
#[inline(always)]
pub fn take_numbers(counter: &mut u64, count: u64) -> u64 {
    #[cfg(target_arch = "bpf")]
    // SAFETY: a reference is valid and aligned.
    return unsafe { atomic_xadd::<u64, u64, { SeqCst }>(counter, count) };
    #[cfg(not(target_arch = "bpf"))]
    core::mem::replace(counter, *counter + count)
}

/// Stores `new` if the value is still `seen`, and says whether it did.
#[inline(always)]
pub fn replace_if(value: &mut u64, seen: u64, new: u64) -> bool {
    #[cfg(target_arch = "bpf")]
    // SAFETY: a reference is valid and aligned.
    return unsafe { atomic_cxchg::<u64, { SeqCst }, { SeqCst }>(value, seen, new).1 };
    #[cfg(not(target_arch = "bpf"))]
    {
        let unchanged = *value == seen;
        if unchanged {
            *value = new;
        }
        unchanged
    }
}
