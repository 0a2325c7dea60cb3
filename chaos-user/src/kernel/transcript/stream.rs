//! One direction of a connection, cut into messages.

use chaos_ebpf::{Excerpt, UprobeSite};

const HEADER: usize = 5;
/// A longer statement is passed over.
const LONGEST_KEPT: usize = 1 << 20;
/// Of a Bind only the two names at its start are read, however large its parameters.
const START_OF_A_BIND: usize = 1024;

#[derive(Default)]
pub struct Stream {
    next_seq: Option<u32>,
    /// The header of the message under way, and its body if that is wanted.
    partial: Vec<u8>,
    /// How much of an unwanted body is still to come.
    to_skip: usize,
}

/// Bytes went unseen, or were not what a message can be.
pub struct LostPlace;

impl Stream {
    /// What is new in the excerpt: its bytes, and how many more were not copied.
    pub fn news<'a>(
        &mut self,
        excerpt: &Excerpt,
        bytes: &'a [u8],
    ) -> Result<(&'a [u8], usize), LostPlace> {
        let mut repeated = 0;
        if excerpt.site == UprobeSite::NONE {
            let end = excerpt.seq.wrapping_add(excerpt.len);
            let expected = self.next_seq.unwrap_or(excerpt.seq);
            let Ok(behind) = u32::try_from(expected.wrapping_sub(excerpt.seq).cast_signed()) else {
                self.next_seq = Some(end);
                return Err(LostPlace);
            };
            repeated = behind.min(excerpt.len) as usize;
            if behind < excerpt.len {
                self.next_seq = Some(end);
            }
        }
        let new = bytes.get(repeated..).unwrap_or_default();
        Ok((new, excerpt.len as usize - repeated - new.len()))
    }

    pub fn is_between_messages(&self) -> bool {
        self.partial.is_empty() && self.to_skip == 0
    }

    pub fn start_over(&mut self) {
        (self.partial, self.to_skip) = (Vec::new(), 0);
    }

    /// Gives `take` each message's type, with its body if that type is among the `wanted`.
    pub fn cut(
        &mut self,
        (mut bytes, uncopied): (&[u8], usize),
        wanted: &[u8],
        mut take: impl FnMut(u8, &[u8]),
    ) -> Result<(), LostPlace> {
        loop {
            let skipped = self.to_skip.min(bytes.len());
            (self.to_skip, bytes) = (self.to_skip - skipped, &bytes[skipped..]);
            if !self.fill(HEADER, &mut bytes) {
                break;
            }
            let kind = self.partial[0];
            let length = self.partial[1..].first_chunk().ok_or(LostPlace)?;
            let body = usize::try_from(i32::from_be_bytes(*length))
                .ok()
                .and_then(|length| length.checked_sub(4))
                .filter(|_| kind.is_ascii_alphanumeric())
                .ok_or(LostPlace)?;
            let kept = match kind {
                _ if !wanted.contains(&kind) => 0,
                b'B' => body.min(START_OF_A_BIND),
                _ if body <= LONGEST_KEPT => body,
                _ => 0,
            };
            if !self.fill(HEADER + kept, &mut bytes) {
                break;
            }
            take(kind, &self.partial[HEADER..]);
            self.partial.clear();
            self.to_skip = body - kept;
        }
        self.to_skip = self.to_skip.checked_sub(uncopied).ok_or(LostPlace)?;
        Ok(())
    }

    /// True once the message under way has `length` bytes.
    fn fill(&mut self, length: usize, bytes: &mut &[u8]) -> bool {
        let missing = length.saturating_sub(self.partial.len());
        let (taken, rest) = bytes.split_at(missing.min(bytes.len()));
        self.partial.extend_from_slice(taken);
        *bytes = rest;
        self.partial.len() >= length
    }
}
