//! Finds the requests in what a client sends over HTTP/1 (RFC 9112), and skips their bodies.

use httparse::Status;
use hyper::Uri;
use percent_encoding::{CONTROLS, utf8_percent_encode};
use ring::digest::{SHA256, digest};

use crate::history::WhyUnseen;

/// Servers refuse far shorter ones.
const LONGEST_HEAD: usize = 1 << 18;
const LONGEST_PATH: usize = 512;
const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2";

/// All that is kept of a request.
#[derive(Debug)]
pub struct Request {
    pub method: String,
    /// The host and port that a proxy is asked for.
    pub target: Option<(String, u16)>,
    /// From its `Host`.
    pub host: Option<String>,
    pub path: String,
    pub key: Option<String>,
}

#[derive(Debug)]
pub enum Found {
    Request(Request),
    Unseen(WhyUnseen, u64),
    /// The name in a TLS handshake.
    Name(String),
}

#[derive(Default)]
pub struct Requests {
    state: State,
    /// The head or the line that is not yet whole.
    gathered: Vec<u8>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    RequestLine,
    Headers,
    Body(u64),
    ChunkSize,
    /// With the line break that follows it.
    Chunk(u64),
    Trailers,
    /// Nothing tells where a later request starts.
    Unseen(WhyUnseen),
}

impl Requests {
    pub fn is_between_requests(&self) -> bool {
        self.state == State::RequestLine && self.gathered.is_empty()
    }

    pub fn read(&mut self, mut bytes: &[u8], found: &mut Vec<Found>) {
        while !bytes.is_empty() {
            let taken = match self.state {
                State::Unseen(why) => return self.give_up(why, bytes.len() as u64, found),
                State::Body(left) | State::Chunk(left) => {
                    let len = left.min(bytes.len() as u64);
                    self.skip(len, found);
                    len as usize
                }
                _ => {
                    let len = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |at| at + 1);
                    self.gathered.extend(&bytes[..len]);
                    if self.examine_line(found).is_none() {
                        let why = match self.gathered.starts_with(HTTP2_PREFACE) {
                            true => WhyUnseen::Http2,
                            false => WhyUnseen::NotHttp,
                        };
                        self.give_up(why, 0, found);
                    }
                    len
                }
            };
            bytes = &bytes[taken..];
        }
    }

    /// Passes over bytes that were not captured, which is harmless within a body.
    pub fn skip(&mut self, len: u64, found: &mut Vec<Found>) {
        self.state = match self.state {
            _ if len == 0 => return,
            State::Body(left) if len == left => State::RequestLine,
            State::Body(left) if len < left => State::Body(left - len),
            State::Chunk(left) if len == left => State::ChunkSize,
            State::Chunk(left) if len < left => State::Chunk(left - len),
            _ => return self.give_up(WhyUnseen::FullRing, len, found),
        };
    }

    /// The first cause stands for the rest of the connection.
    pub fn give_up(&mut self, why: WhyUnseen, len: u64, found: &mut Vec<Found>) {
        let why = match self.state {
            State::Unseen(first) => first,
            _ => why,
        };
        self.state = State::Unseen(why);
        let gathered = std::mem::take(&mut self.gathered).len() as u64;
        found.push(Found::Unseen(why, gathered + len));
    }

    /// A word with no line break after it is some other protocol's whole message.
    pub fn finish(&mut self, found: &mut Vec<Found>) {
        if self.state == State::RequestLine && !self.gathered.is_empty() {
            self.give_up(WhyUnseen::NotHttp, 0, found);
        }
    }

    /// `None` if what has been gathered is not HTTP/1.
    fn examine_line(&mut self, found: &mut Vec<Found>) -> Option<()> {
        let text = &self.gathered[..];
        (text.len() <= LONGEST_HEAD).then_some(())?;
        if self.state == State::RequestLine {
            httparse::Request::new(&mut []).parse(text).ok()?;
        }
        let Some(before) = text.strip_suffix(b"\n") else {
            return Some(());
        };
        let before = before.strip_suffix(b"\r").unwrap_or(before);
        let is_blank = before.is_empty() || before.ends_with(b"\n");
        self.state = match self.state {
            State::RequestLine | State::Headers if !is_blank => {
                self.state = State::Headers;
                return Some(());
            }
            State::Headers => {
                let (request, body) = parse_head(text)?;
                found.push(Found::Request(request));
                body
            }
            State::ChunkSize => match httparse::parse_chunk_size(text).ok()? {
                Status::Complete((_, 0)) => State::Trailers,
                Status::Complete((_, size)) => State::Chunk(size.checked_add(2)?),
                Status::Partial => return None,
            },
            State::Trailers if is_blank => State::RequestLine,
            state => state,
        };
        self.gathered.clear();
        Some(())
    }
}

/// Also gives what follows the head.
fn parse_head(head: &[u8]) -> Option<(Request, State)> {
    let mut headers = vec![httparse::EMPTY_HEADER; memchr::memchr_iter(b'\n', head).count()];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(head).ok().filter(Status::is_complete)?;
    let header = |name: &str| {
        let mut all = parsed.headers.iter();
        let found = all.rfind(|it| it.name.eq_ignore_ascii_case(name))?;
        Some(found.value.trim_ascii()).filter(|it| !it.is_empty())
    };
    let body = match (header("transfer-encoding"), header("content-length")) {
        (Some(codings), _) if codings.to_ascii_lowercase().ends_with(b"chunked") => {
            State::ChunkSize
        }
        (_, Some(length)) => match str::from_utf8(length).ok()?.parse().ok()? {
            0 => State::RequestLine,
            length => State::Body(length),
        },
        _ => State::RequestLine,
    };
    let method = parsed.method?;
    let (target, path) = split_target(method, parsed.path?)?;
    let mut path =
        utf8_percent_encode(path.strip_prefix('/').unwrap_or(path), CONTROLS).to_string();
    path.truncate(LONGEST_PATH);
    let request = Request {
        method: method.into(),
        target,
        host: header("host").and_then(|it| Some(authority(it, 0)?.0)),
        path: format!("/{path}"),
        key: header("idempotency-key").map(|key| {
            let hash = digest(&SHA256, key);
            let digits = hash.as_ref()[..8].iter().map(|it| format!("{it:02x}"));
            digits.collect()
        }),
    };
    Some((request, body))
}

/// What a proxy is asked for, if anything, and the path without its query.
fn split_target<'a>(method: &str, target: &'a str) -> Option<(Option<(String, u16)>, &'a str)> {
    let target = target.split(['?', '#']).next()?;
    let (port, rest) = match target.split_once("://") {
        _ if method == "CONNECT" => (443, target),
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => (443, rest),
        Some((scheme, rest)) if !scheme.contains('/') => (80, rest),
        _ => return Some((None, target)),
    };
    let (place, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    Some((Some(authority(place.as_bytes(), port)?), path))
}

/// Leaves out a user and a password.
fn authority(text: &[u8], default_port: u16) -> Option<(String, u16)> {
    let uri = Uri::try_from(text).ok()?;
    let host = uri.host()?.to_ascii_lowercase();
    Some((host, uri.port_u16().unwrap_or(default_port)))
}
