//! Conversations with Postgres 15, recorded by a relay. A file in `captures/` has a line that says
//! what it holds, then one for each write: `>` from the client, `<` from the server, and the
//! bytes, with `\` and two hex digits for those that do not print.

use std::fs;
use std::path::{Path, PathBuf};

use chaos_ebpf::wire::{Matcher, Outcome};

use crate::connection::Connection;

pub struct Capture {
    pub name: String,
    pub writes: Vec<Write>,
}

pub struct Write {
    pub is_request: bool,
    pub bytes: Vec<u8>,
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/wire/captures")
}

pub fn named(name: &str) -> Capture {
    let text = fs::read_to_string(folder().join(name).with_extension("txt")).unwrap();
    let write = |line: &str| Write {
        is_request: line.starts_with('>'),
        bytes: unescape(&line[2..]),
    };
    Capture {
        name: name.into(),
        writes: text.lines().skip(1).map(write).collect(),
    }
}

pub fn all() -> Vec<Capture> {
    let paths = fs::read_dir(folder())
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let captures: Vec<_> = paths
        .map(|path| named(path.file_stem().unwrap().to_str().unwrap()))
        .collect();
    assert!(!captures.is_empty());
    captures
}

pub fn in_plaintext() -> impl Iterator<Item = Capture> {
    all().into_iter().filter(|capture| capture.name != "tls")
}

fn unescape(text: &str) -> Vec<u8> {
    let mut parts = text.split('\\');
    let mut bytes = parts.next().unwrap().as_bytes().to_vec();
    for part in parts {
        bytes.push(u8::from_str_radix(&part[..2], 16).unwrap());
        bytes.extend(part[2..].bytes());
    }
    bytes
}

impl Capture {
    /// The outcome of each write, sent as one segment.
    pub fn replay(&self, matchers: &[Matcher]) -> Vec<Outcome> {
        let mut connection = Connection::fresh(matchers);
        self.writes
            .iter()
            .map(|write| connection.feed(write.is_request, &write.bytes))
            .collect()
    }
}
