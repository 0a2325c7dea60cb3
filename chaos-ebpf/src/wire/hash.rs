//! FNV-1a, which takes a byte at a time and has one word of state.

pub const EMPTY: u64 = 0xcbf2_9ce4_8422_2325;

#[inline(always)]
pub const fn extend(hash: u64, byte: u8) -> u64 {
    (hash ^ byte as u64).wrapping_mul(0x0100_0000_01b3)
}

pub const fn of(text: &str) -> u64 {
    let (mut hash, mut index) = (EMPTY, 0);
    while index < text.len() {
        hash = extend(hash, text.as_bytes()[index]);
        index += 1;
    }
    hash
}
