//! Reads SQL a byte at a time: where each statement ends, what it does to the transaction, and
//! which rules it matches.

mod classifier;
mod lexer;
mod lists;
mod normal;
mod reader;
mod verb;

use bytemuck::{Pod, Zeroable};
pub use normal::Hashes;
pub use reader::Reader;
pub use verb::Verb;
#[cfg(not(target_arch = "bpf"))]
pub use {lexer::Lexer, normal::ELLIPSIS, normal::Sink};

use super::{Name, Tables, When};

/// All that is remembered of a statement. All zeros, it is one whose text was not seen.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Statement {
    /// The rules whose `sql` or `statement` it matches.
    pub(super) rules: u32,
    /// The id of its [`Text`]; 0 if no rule could want that.
    pub(super) text: u32,
    pub(super) verb: Verb,
}

impl Statement {
    /// The BPF linker can make a plain assignment into a call of `memmove`, which goes byte by byte.
    #[inline(always)]
    pub(super) fn set(&mut self, other: &Self) {
        // SAFETY: it is a reference.
        let text = unsafe { core::ptr::read_volatile(&other.text) };
        (self.rules, self.text, self.verb) = (other.rules, text, other.verb);
    }

    /// Whether it could trip a rule that would pass over a statement whose text was not seen.
    #[inline(always)]
    pub fn matters(&self, tables: &Tables) -> bool {
        self.rules != 0
            || match self.verb {
                Verb::OTHER | Verb::CALLS_FUNCTION => false,
                Verb::WRITE => tables.unselective != 0,
                _ => true,
            }
    }

    /// A statement of two-phase commit has no room for its transaction's name, so the id of its
    /// text is made of that. The low bits tell its two statements apart.
    #[inline(always)]
    fn two_phase_text(name: Name, verb: Verb) -> u32 {
        ((name ^ name >> 32) as u32) << 2 | u32::from(verb == Verb::COMMIT_PREPARED) << 1 | 1
    }

    /// The key of its prepared transaction. Each half of a session keeps what its own rules need.
    #[inline(always)]
    pub(super) fn transaction(&self, when: When) -> u32 {
        self.text & !0b11 | u32::from(when == When::AfterCommit)
    }
}

pub const TEXT_BYTES: usize = 204;

/// The start of a statement, as it was sent. It may end inside a character.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Text {
    pub len: u32,
    pub bytes: [u8; TEXT_BYTES],
}

impl Text {
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..TEXT_BYTES.min(self.len as usize)]
    }
}

/// White space to Postgres, which unlike Rust counts the vertical tab.
#[inline(always)]
pub fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}
