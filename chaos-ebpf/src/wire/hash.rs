//! FNV-1a, which takes a byte at a time and has one word of state.

pub const EMPTY: u64 = 0xcbf2_9ce4_8422_2325;

/// Starts the hash of a word of SQL, and of a prepared statement's name in the protocol. SQL's
/// PREPARE and the protocol's Parse share one set of names.
pub const NO_LETTERS: u64 = extend(EMPTY, b'S');

#[inline(always)]
pub const fn extend(hash: u64, byte: u8) -> u64 {
    (hash ^ byte as u64).wrapping_mul(0x0100_0000_01b3)
}

#[cfg(not(target_arch = "bpf"))]
pub const fn of(text: &str) -> u64 {
    extend_by(EMPTY, text)
}

pub const fn of_word(word: &str) -> u64 {
    extend_by(NO_LETTERS, word)
}

const fn extend_by(mut hash: u64, text: &str) -> u64 {
    let mut index = 0;
    while index < text.len() {
        hash = extend(hash, text.as_bytes()[index]);
        index += 1;
    }
    hash
}
