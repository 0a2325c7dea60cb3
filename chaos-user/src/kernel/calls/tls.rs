//! Follows the TLS records that a client sends, and puts their plaintext in their place.
//!
//! Every record of application data must have been read by a probe, or else it is unseen.

use std::collections::{HashMap, VecDeque};

use chaos_ebpf::{RecordStart, record_length, token};

use super::http::{Found, Requests};
use crate::history::WhyUnseen;

const CHANGE_CIPHER_SPEC: u8 = 0x14;
const HANDSHAKE: u8 = 0x16;
const APPLICATION_DATA: u8 = 0x17;
const HEADER: usize = 5;

/// Under TLS 1.3 everything poses as application data. These are whole records' lengths.
const ALERT_OR_KEY_UPDATE: [usize; 2] = [24, 27];
const END_OF_EARLY_DATA: usize = 26;
const FINISHED: [usize; 2] = [58, 74];
/// A client's Certificate and CertificateVerify.
const MOST_BEFORE_FINISHED: u8 = 2;
/// TLS 1.2's Finished is shorter than this, and TLS 1.3's second ClientHello is longer.
const SHORTEST_HELLO: usize = 112;

/// What the probes have read, until its record leaves. The database's records never do.
#[derive(Default)]
pub struct Plaintexts {
    by_token: HashMap<u64, (u32, Vec<u8>)>,
    oldest_first: VecDeque<u64>,
    bytes: usize,
}

impl Plaintexts {
    const MOST: usize = 1 << 16;
    const MOST_BYTES: usize = 1 << 26;

    /// `captured` is the start of its `len` bytes.
    pub fn insert(&mut self, token: u64, len: u32, captured: &[u8]) {
        self.take(token);
        self.bytes += captured.len();
        self.by_token.insert(token, (len, captured.into()));
        self.oldest_first.push_back(token);
        while (self.bytes > Self::MOST_BYTES || self.oldest_first.len() > Self::MOST)
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.take(oldest);
        }
    }

    fn take(&mut self, token: u64) -> Option<(u32, Vec<u8>)> {
        let taken = self.by_token.remove(&token)?;
        self.bytes -= taken.1.len();
        Some(taken)
    }
}

#[derive(Default)]
pub struct Records {
    stage: Stage,
    /// The start of the next record, or all of the first.
    gathered: Vec<u8>,
    /// The rest of the record that has been dealt with.
    left: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Hello,
    Handshake {
        has_changed_cipher: bool,
        encrypted: u8,
    },
    Tls12,
    Tls13,
    /// It is not known where a record starts.
    Lost,
}

impl Records {
    pub fn read(
        &mut self,
        mut bytes: &[u8],
        plaintexts: &mut Plaintexts,
        requests: &mut Requests,
        found: &mut Vec<Found>,
    ) {
        while !bytes.is_empty() {
            if self.stage == Stage::Lost {
                return requests.give_up(WhyUnseen::Tls, bytes.len() as u64, found);
            }
            let passed = self.left.min(bytes.len());
            self.left -= passed;
            let taken = (self.wanted() - self.gathered.len()).min(bytes.len() - passed);
            self.gathered.extend(&bytes[passed..][..taken]);
            bytes = &bytes[passed + taken..];
            if self.gathered.len() == self.wanted() {
                self.take_record(plaintexts, requests, found);
            }
        }
    }

    /// Passes over bytes that were not captured.
    pub fn skip(&mut self, len: usize, requests: &mut Requests, found: &mut Vec<Found>) {
        match self.left.checked_sub(len) {
            Some(left) => self.left = left,
            None => {
                (self.stage, self.left) = (Stage::Lost, 0);
                requests.give_up(WhyUnseen::FullRing, len as u64, found);
            }
        }
    }

    fn start(&self) -> RecordStart {
        std::array::from_fn(|index| self.gathered.get(index).copied().unwrap_or(0))
    }

    fn wanted(&self) -> usize {
        let length = record_length(&self.start()) as usize;
        match self.stage {
            _ if self.gathered.len() < HEADER => HEADER,
            Stage::Hello => length,
            _ => length.min(size_of::<RecordStart>()),
        }
    }

    fn take_record(
        &mut self,
        plaintexts: &mut Plaintexts,
        requests: &mut Requests,
        found: &mut Vec<Found>,
    ) {
        let (start, gathered) = (self.start(), std::mem::take(&mut self.gathered));
        let length = record_length(&start) as usize;
        self.left = length - gathered.len();
        if !matches!(start, [CHANGE_CIPHER_SPEC..=APPLICATION_DATA, 3, ..]) {
            self.stage = Stage::Lost;
            requests.give_up(WhyUnseen::Tls, gathered.len() as u64, found);
        } else if let Some((len, captured)) = plaintexts.take(token(&start)) {
            requests.read(&captured, found);
            requests.skip(u64::from(len) - captured.len() as u64, found);
        } else {
            if self.stage == Stage::Hello {
                found.extend(server_name(&gathered).map(Found::Name));
            }
            if self.stage.take_unread(start[0], length) {
                requests.give_up(WhyUnseen::Tls, length as u64, found);
            }
        }
    }
}

impl Stage {
    /// True if the record may hold application data.
    fn take_unread(&mut self, kind: u8, length: usize) -> bool {
        let is_data = kind == APPLICATION_DATA
            && (*self == Self::Tls12 || !ALERT_OR_KEY_UPDATE.contains(&length));
        match self {
            Self::Hello => {
                *self = Self::Handshake {
                    has_changed_cipher: false,
                    encrypted: 0,
                }
            }
            Self::Handshake {
                has_changed_cipher,
                encrypted,
            } => match kind {
                CHANGE_CIPHER_SPEC => *has_changed_cipher = true,
                HANDSHAKE if *has_changed_cipher && length < SHORTEST_HELLO => *self = Self::Tls12,
                _ if !is_data => {}
                _ if FINISHED.contains(&length) => *self = Self::Tls13,
                _ if *encrypted == MOST_BEFORE_FINISHED || length == END_OF_EARLY_DATA => {
                    return true;
                }
                _ => *encrypted += 1,
            },
            _ => return is_data,
        }
        false
    }
}

fn server_name(mut hello: &[u8]) -> Option<String> {
    let mut acceptor = rustls::server::Acceptor::default();
    while !hello.is_empty() && acceptor.read_tls(&mut hello).ok()? > 0 {}
    let accepted = acceptor.accept().ok()??;
    accepted.client_hello().server_name().map(Into::into)
}
