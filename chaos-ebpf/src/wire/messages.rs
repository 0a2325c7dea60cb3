//! Which bytes can begin a message ("Message Formats").

use bytemuck::{Pod, Zeroable};

/// A type byte, then a length that counts itself.
pub const HEADER_BYTES: u32 = 5;
/// A connection's first messages have no type byte: a length, then one of the codes below.
pub const OPENING_BYTES: u32 = 8;

pub const CANCEL_REQUEST: u32 = 1234 << 16 | 5678;
pub const SSL_REQUEST: u32 = 1234 << 16 | 5679;
pub const GSSENC_REQUEST: u32 = 1234 << 16 | 5680;

/// The first byte of a TLS ClientHello (RFC 8446, section 5.1).
pub const TLS_HANDSHAKE: u8 = 22;

/// The server's own limits, on messages that carry data and on the others.
const LARGE: u32 = 1 << 30;
const SMALL: u32 = 10_000;

#[repr(transparent)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Header(pub u64);

/// Whether these bytes can begin a message from a client that has logged in.
#[inline(always)]
pub fn starts_request(bytes: [u8; HEADER_BYTES as usize]) -> bool {
    Header::from_bytes(bytes).is_request()
}

impl Header {
    #[inline(always)]
    pub fn from_bytes([kind, length @ ..]: [u8; HEADER_BYTES as usize]) -> Self {
        Self(u64::from(kind) << 32 | u64::from(u32::from_be_bytes(length)))
    }

    #[inline(always)]
    pub fn kind(self) -> u8 {
        (self.0 >> 32) as u8
    }

    /// Huge if the length is too small to count itself.
    #[inline(always)]
    pub fn body_len(self) -> u32 {
        (self.0 as u32).wrapping_sub(4)
    }

    #[inline(always)]
    pub fn is_request(self) -> bool {
        self.is_one_of(const { [set(b"HSXc"), set(b"CDEf"), set(b"BFPQdp")] })
    }

    #[inline(always)]
    pub fn is_reply(self) -> bool {
        self.is_one_of(const { [set(b"123Icns"), set(b"CKZ"), set(b"ADEGHNRSTVWdtv")] })
    }

    /// Whether it is one of the common replies that end no statement.
    #[inline(always)]
    pub fn is_interim_reply(self) -> bool {
        match self.kind() {
            b'D' | b'T' | b'd' => (1..LARGE).contains(&self.body_len()),
            b'1' | b'2' | b'n' => self.body_len() == 0,
            _ => false,
        }
    }

    /// Takes the kinds of message by the size of their bodies, as sets of bits.
    #[inline(always)]
    fn is_one_of(self, [empty, small, large]: [[u64; 2]; 3]) -> bool {
        let (kind, len) = (self.kind(), self.body_len());
        let bit = kind.wrapping_sub(FIRST_KIND);
        let is_in =
            |kinds: [u64; 2]| (if bit < 64 { kinds[0] } else { kinds[1] }) >> (bit % 64) & 1 != 0;
        bit < 128
            && if len == 0 {
                // Only CopyData may or may not have a body.
                is_in(empty) || kind == b'd'
            } else {
                len < LARGE && is_in(large) || len < SMALL && is_in(small)
            }
    }

    /// Whether these are rather the five bytes that begin a TLS record.
    #[inline(always)]
    pub fn is_tls_record(self) -> bool {
        let (version, len) = ((self.0 >> 16) as u16, self.0 as u16);
        matches!(self.kind(), 20..=23)
            && matches!(version, 0x0301..=0x0303)
            && len <= (1 << 14) + 2048
    }
}

const FIRST_KIND: u8 = b'1';

const fn set(kinds: &[u8]) -> [u64; 2] {
    let (mut set, mut index) = ([0; 2], 0);
    while index < kinds.len() {
        let bit = kinds[index] - FIRST_KIND;
        set[bit as usize / 64] |= 1 << (bit % 64);
        index += 1;
    }
    set
}

/// A message of a fixed length, which its first few bytes tell from any other.
#[derive(Clone, Copy)]
pub struct Short {
    start: u64,
    mask: u64,
    pub len: u32,
}

impl Short {
    /// These two are of the unnamed portal.
    pub const DESCRIBE: Self = Self::starting(b"D\0\0\0\x06P\0");
    pub const EXECUTE: Self = Self::starting(b"E\0\0\0\x09\0");
    pub const SYNC: Self = Self::starting(b"S\0\0\0\x04");
    pub const READY: Self = Self::starting(b"Z\0\0\0\x05");

    const fn starting(bytes: &[u8]) -> Self {
        Self {
            start: pack(bytes),
            mask: u64::MAX >> (64 - 8 * bytes.len()),
            len: 1 + bytes[4] as u32,
        }
    }

    /// `word` is eight bytes, the first lowest.
    #[inline(always)]
    pub fn starts(self, word: u64) -> bool {
        word & self.mask == self.start
    }
}

/// Up to eight bytes, the first lowest.
pub const fn pack(text: &[u8]) -> u64 {
    let mut bytes = [0; 8];
    bytes.split_at_mut(text.len()).0.copy_from_slice(text);
    u64::from_le_bytes(bytes)
}

/// The first eight bytes of a StartupMessage, SSLRequest, GSSENCRequest or CancelRequest.
#[derive(Clone, Copy)]
pub struct Opening(pub u64);

impl Opening {
    #[inline(always)]
    pub fn code(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    pub fn body_len(self) -> u32 {
        ((self.0 >> 32) as u32).wrapping_sub(OPENING_BYTES)
    }

    /// Any minor version will do: 3.2 only lengthens the cancel key.
    #[inline(always)]
    pub fn is_valid(self) -> bool {
        match self.code() {
            SSL_REQUEST | GSSENC_REQUEST => self.body_len() == 0,
            code => (code == CANCEL_REQUEST || code >> 16 == 3) && self.body_len() <= SMALL,
        }
    }
}
