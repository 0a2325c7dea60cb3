use super::*;

const FIRST_SEQ: u32 = u32::MAX - 40;

impl Bytes for &[u8] {
    fn load<const N: usize>(&self, from: u32) -> Option<[u8; N]> {
        self.get(from as usize..)?.first_chunk().copied()
    }
}

/// A result, and where each of its messages ends.
fn result() -> (Vec<u8>, Vec<u32>) {
    let messages: [(u8, &[u8]); 6] = [
        (b'T', b"columns"),
        (b'D', b"a row with Z\0\0\0\x05 in it"),
        (b'D', b"\0\0"),
        (b'D', &[b'y'; 70]),
        (b'C', b"SELECT 3\0"),
        (b'Z', b"I"),
    ];
    let (mut bytes, mut ends) = (Vec::new(), vec![0]);
    for (kind, body) in messages {
        bytes.push(kind);
        bytes.extend((body.len() as u32 + 4).to_be_bytes());
        bytes.extend(body);
        ends.push(bytes.len() as u32);
    }
    (bytes, ends)
}

fn segments(bytes: &[u8], size: usize) -> impl Iterator<Item = (u32, Packet, &[u8])> {
    bytes.chunks(size).enumerate().map(move |(index, part)| {
        let at = (index * size) as u32;
        let packet = Packet {
            seq: FIRST_SEQ.wrapping_add(at),
            payload: part.len() as u32,
            ..Packet::zeroed()
        };
        (at, packet, part)
    })
}

fn at_start() -> Boundary {
    Boundary {
        seq: FIRST_SEQ,
        place: Place::KNOWN,
        ..Boundary::zeroed()
    }
}

#[test]
fn a_cut_at_any_byte_finishes_its_message_however_the_reply_is_split() {
    let (bytes, ends) = result();
    for size in 1..=bytes.len() {
        for point in 0..bytes.len() as u32 {
            let (mut boundary, mut given) = (at_start(), 0);
            for (at, packet, part) in segments(&bytes, size) {
                if at + packet.payload <= point {
                    boundary.deliver(&packet, &part);
                    boundary.deliver(&packet, &part);
                    given += packet.payload;
                } else {
                    given += boundary.finish(&packet, point.saturating_sub(at), &part);
                }
            }
            let expected = *ends.iter().find(|&&end| end >= point).unwrap();
            assert_eq!(given, expected, "{point} in segments of {size}");
            assert_eq!(boundary.seq(), FIRST_SEQ.wrapping_add(expected));
        }
    }
}

#[test]
fn a_point_moves_on_to_the_next_boundary_however_the_reply_is_split() {
    let (bytes, ends) = result();
    for size in 1..=bytes.len() {
        for wanted in 0..bytes.len() as u32 {
            let (mut boundary, mut point) = (at_start(), FIRST_SEQ.wrapping_add(wanted));
            for (_, packet, part) in segments(&bytes, size) {
                if ahead(point, packet.end()) != 0 {
                    point = boundary.first_from(point, &packet, &part);
                }
                if ahead(point, packet.end()) != 0 {
                    break;
                }
                boundary.deliver(&packet, &part);
            }
            let expected = *ends.iter().find(|&&end| end >= wanted).unwrap();
            assert_eq!(point.wrapping_sub(FIRST_SEQ), expected, "{wanted}, {size}");
        }
    }
}

#[test]
fn joined_within_a_row_the_place_is_lost_until_the_result_ends() {
    let (bytes, _) = result();
    let mut boundary = Boundary::zeroed();
    let places: Vec<_> = segments(&bytes[60..], 30)
        .map(|(_, packet, part)| {
            boundary.deliver(&packet, &part);
            boundary.place
        })
        .collect();
    assert_eq!(places, [Place::LOST, Place::LOST, Place::KNOWN]);
}
