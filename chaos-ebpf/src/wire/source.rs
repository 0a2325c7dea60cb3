//! Where the bytes are: in a packet, in a process's memory or in a slice.

/// Enough for a whole small request or reply, so that most packets are read with one copy.
pub const WINDOW: usize = 128;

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
