//! Where the bytes are: in a packet, in a process's memory or in a slice.

/// A copy costs more to start than to make, so this takes several rows of a large result at once.
/// With two of them a session still fits the kernel's 4 KiB allocation.
pub const WINDOW: usize = 1024;

pub type Window = [u8; WINDOW];

pub trait Source {
    /// Copies `len` bytes, from 1 to [`WINDOW`], to the start of `window`, and says if it could.
    fn read(&self, offset: u32, len: u32, window: &mut Window) -> bool;
}

impl Source for [u8] {
    fn read(&self, offset: u32, len: u32, window: &mut Window) -> bool {
        let (offset, len) = (offset as usize, len as usize);
        self.get(offset..offset + len)
            .map(|bytes| window[..len].copy_from_slice(bytes))
            .is_some()
    }
}
