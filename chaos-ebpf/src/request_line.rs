//! Matches the start of an HTTP/1 request against a method and a path.

use bytemuck::{Pod, Zeroable};

use crate::Bytes;
use crate::wire::repeat;

pub const LONGEST_REQUEST_PATTERN: usize = 255;
/// Servers refuse longer request lines.
const LONGEST_LINE: u32 = 8192;

/// Such as `POST /orders/*/pay`, padded with zeros. A `*` stands for the rest of the method or of a
/// segment, and at the end for all that follows.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct RequestPattern([u8; LONGEST_REQUEST_PATTERN + 1]);

/// Kept outside the loop's own frame, where the verifier would follow each of its values.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct RequestMatch {
    in_pattern: u32,
    in_line: u32,
    pub has_matched: u32,
}

impl RequestPattern {
    /// `None` if it is too long.
    pub fn new(text: &str) -> Option<Self> {
        let mut pattern = Self::zeroed();
        let room = pattern.0[..LONGEST_REQUEST_PATTERN].get_mut(..text.len())?;
        room.copy_from_slice(text.as_bytes());
        Some(pattern)
    }

    #[inline(always)]
    pub fn compare(&self, line: &impl Bytes, state: &mut RequestMatch) {
        repeat(LONGEST_LINE, |_| {
            let Some([byte]) = line.load(state.in_line) else {
                return false;
            };
            let at = |place: u32| self.0[usize::from(place as u8)];
            let ends_path = matches!(byte, b' ' | b'?');
            match (at(state.in_pattern), at(state.in_pattern + 1)) {
                (0, _) => state.has_matched = ends_path.into(),
                (b'*', 0) => state.has_matched = 1,
                (b'*', _) if ends_path || byte == b'/' => {
                    state.in_pattern += 1;
                    return true;
                }
                (wanted, _) if wanted == b'*' || wanted == byte => {
                    state.in_pattern += u32::from(wanted != b'*');
                    state.in_line += 1;
                    return true;
                }
                _ => {}
            }
            false
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Line(&'static str);

    impl Bytes for Line {
        fn load<const N: usize>(&self, from: u32) -> Option<[u8; N]> {
            let rest = self.0.as_bytes().get(from as usize..)?;
            rest.first_chunk().copied()
        }
    }

    #[test]
    fn a_path_matches_whole_and_without_its_query() {
        for (pattern, line, expected) in [
            ("POST /pay", "POST /pay HTTP/1.1", true),
            ("POST /pay", "POST /pay?id=1 HTTP/1.1", true),
            ("POST /pay", "POST /payment HTTP/1.1", false),
            ("POST /pay", "POST /pay/1 HTTP/1.1", false),
            ("POST /pay", "PUT /pay HTTP/1.1", false),
            ("* /pay", "DELETE /pay HTTP/1.1", true),
            ("POST *", "POST /any/thing HTTP/1.1", true),
            ("POST /orders/*/pay", "POST /orders/17/pay HTTP/1.1", true),
            ("POST /orders/*/pay", "POST /orders/1/7/pay HTTP/1.1", false),
            ("POST /orders/*/pay", "POST /orders/17?/pay HTTP/1.1", false),
            ("POST /v1/*", "POST /v1/chat/completions HTTP/1.1", true),
            ("POST /pay", "POST /pa", false),
        ] {
            let mut state = RequestMatch::default();
            (RequestPattern::new(pattern).unwrap()).compare(&Line(line), &mut state);
            assert_eq!(state.has_matched == 1, expected, "{pattern}: {line}");
        }
    }
}
