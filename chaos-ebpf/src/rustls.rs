//! How rustls 0.23 lays out the messages that its ciphers take and return.
//!
//! Rust promises none of this. So nothing is taken from a message unless its label is where it is
//! expected, and a build with another layout is not read at all.

use crate::Bytes;

/// The payload is at one of so many words of a `Result`, by the size of rustls's `Error`.
const PLACES_IN_A_RESULT: u32 = 6;

/// The plaintext that a cipher is to encrypt.
#[derive(Debug, PartialEq, Eq)]
pub struct Outbound {
    /// `None` for a vectored write, whose plaintext is in several places.
    pub address: Option<u64>,
    pub len: u64,
}

/// Reads an `OutboundPlainMessage`, if it holds application data.
#[inline(always)]
pub fn outbound(message: &impl Bytes) -> Option<Outbound> {
    is_application_data(message, 32).then_some(())?;
    let (first, second) = (word(message, 8)?, word(message, 16)?);
    // `OutboundChunks::Single` has a slice, and `Multiple` has its chunks, a start and an end.
    let (address, len) = match word(message, 0)? {
        0 => (Some(first), second),
        _ => (None, word(message, 24)?.wrapping_sub(second)),
    };
    Some(Outbound { address, len })
}

/// The address and the length of the application data in a cipher's `Result`, which stand before
/// its label.
#[inline(always)]
pub fn payload_in(result: &impl Bytes, fits: impl Fn(u64, u64) -> bool) -> Option<(u64, u64)> {
    (0..PLACES_IN_A_RESULT).find_map(|index| {
        let at = 8 * index;
        let (address, len) = (word(result, at)?, word(result, at + 8)?);
        (fits(address, len) && is_application_data(result, at + 16)).then_some((address, len))
    })
}

/// Each kind of message ends in a label: a `ContentType` of two bytes and a `ProtocolVersion` of
/// four, in either order. Each starts with the number that Rust gives its variant.
#[inline(always)]
fn is_application_data(bytes: &impl Bytes, label: u32) -> bool {
    const DATA: u8 = 3;
    const TLS_1_2: u8 = 4;
    const TLS_1_3: u8 = 5;
    matches!(
        bytes.load(label),
        Some([DATA, _, TLS_1_2 | TLS_1_3, 0, _] | [TLS_1_2 | TLS_1_3, 0, _, _, DATA])
    )
}

#[inline(always)]
fn word(bytes: &impl Bytes, at: u32) -> Option<u64> {
    bytes.load(at).map(u64::from_ne_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(words: &[u64]) -> &[u8] {
        bytemuck::cast_slice(words)
    }

    /// An optimised build writes only one byte of the tag's word.
    #[test]
    fn a_stale_pointer_beside_the_tag_is_not_taken_for_the_payload() {
        let result = [0x7f00_1216, 40, 0x7f00_3400, 40, 3 << 32 | 4, 0, 0, 0];
        let found = payload_in(&bytes(&result), |_, len| len == 40);
        assert_eq!(found, Some((0x7f00_3400, 40)));
    }

    #[test]
    fn only_application_data_is_read_and_a_vectored_write_has_no_address() {
        let [data, alert] = [3, 1].map(|kind| 4 << 16 | kind);
        let read = |words: [u64; 5]| outbound(&bytes(&words)).map(|it| (it.address, it.len));
        assert_eq!(read([0, 0x1000, 9, 77, data]), Some((Some(0x1000), 9)));
        assert_eq!(read([0x1000, 2, 5, 12, data]), Some((None, 7)));
        assert_eq!(read([0, 0x1000, 2, 77, alert]), None);
    }
}
