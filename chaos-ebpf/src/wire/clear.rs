//! Zeroes a value a word at a time. The BPF linker makes a plain assignment of zeros into a call
//! of `memset`, which there goes byte by byte, and costs a frame of the 512-byte stack.

use bytemuck::Pod;

#[inline(always)]
pub fn clear<T: Pod>(value: &mut T) {
    if align_of::<T>() == align_of::<u64>() {
        clear_words::<u64>(bytemuck::cast_slice_mut(core::slice::from_mut(value)));
    } else {
        clear_words::<u32>(bytemuck::cast_slice_mut(core::slice::from_mut(value)));
    }
}

#[inline(always)]
fn clear_words<W: Pod>(words: &mut [W]) {
    for word in words {
        // SAFETY: a reference is valid and aligned.
        unsafe { core::ptr::write_volatile(word, W::zeroed()) };
    }
}
