//! Zeroes a value a word at a time. The BPF linker makes a plain assignment of zeros into a call
//! of `memset`, which there goes byte by byte.

use bytemuck::Pod;

#[inline(always)]
pub fn clear<T: Pod>(value: &mut T) {
    const { assert!(align_of::<T>() == align_of::<u64>()) };
    let words = core::ptr::from_mut(value).cast::<u64>();
    for index in 0..size_of::<T>() / size_of::<u64>() {
        // SAFETY: the word is inside the value and aligned, and zeros are valid for a `Pod`.
        unsafe { words.add(index).write_volatile(0) };
    }
}
