//! Pairs one connection's statements with their replies.

use std::collections::{HashMap, VecDeque};

use chaos_ebpf::wire::normal_forms;
use chaos_ebpf::{Directions, Excerpt};

use super::recorder::Recorder;
use super::stream::{LostPlace, Stream};

/// The messages whose bodies are read: Query, Parse, Bind and Execute.
const REQUESTS: &[u8] = b"QPBE";
/// CommandComplete and ReadyForQuery.
const REPLIES: &[u8] = b"CZ";
const ASKS_FOR_ENCRYPTION: [u32; 2] = [80_877_103, 80_877_104];

/// They shape a transaction, and do no work of their own.
const PUNCTUATION: [&str; 10] = [
    "begin",
    "start",
    "commit",
    "end",
    "rollback",
    "abort",
    "savepoint",
    "release",
    "prepare",
    "deallocate",
];

#[derive(Default)]
pub struct Conversation {
    requests: Stream,
    replies: Stream,
    exchange: Exchange,
    /// False while a reply may be the one byte that answers a request for encryption, or may
    /// begin in the middle of a message.
    reads_replies: bool,
}

#[derive(Default)]
struct Exchange {
    prepared: HashMap<Vec<u8>, Option<String>>,
    portals: HashMap<Vec<u8>, Option<String>>,
    awaited: VecDeque<Awaited>,
    transaction: Vec<String>,
    is_interactive: bool,
    is_doomed: bool,
}

enum Awaited {
    /// Without a text if it is punctuation, or was prepared unseen.
    Completion(Option<String>),
    Ready,
}

impl Conversation {
    pub fn hear(&mut self, excerpt: &Excerpt, bytes: &[u8], recorder: &mut Recorder) {
        let is_request = excerpt.direction == Directions::REQUEST;
        let heard = if is_request {
            self.hear_request(excerpt, bytes, recorder)
        } else {
            self.hear_reply(excerpt, bytes, recorder)
        };
        // The next request most likely begins a message.
        if heard.is_err() {
            let is_new = |it: &Awaited| matches!(it, Awaited::Completion(Some(text)) if !recorder.knows(text));
            let has_lost_one = is_request || self.exchange.awaited.iter().any(is_new);
            recorder.heard.unread += u64::from(has_lost_one);
            self.requests.start_over();
            self.replies.start_over();
            self.exchange = Exchange {
                prepared: std::mem::take(&mut self.exchange.prepared),
                ..Exchange::default()
            };
            self.reads_replies = false;
        }
    }

    fn hear_request(
        &mut self,
        excerpt: &Excerpt,
        bytes: &[u8],
        recorder: &mut Recorder,
    ) -> Result<(), LostPlace> {
        let news = self.requests.news(excerpt, bytes)?;
        if let Some(code) = opening(news.0).filter(|_| self.requests.is_between_messages()) {
            // An agent's probes give a new connection the session of one that has ended.
            self.exchange = Exchange::default();
            self.replies.start_over();
            self.reads_replies = !ASKS_FOR_ENCRYPTION.contains(&code);
            return Ok(());
        }
        self.reads_replies |= !news.0.is_empty();
        self.requests.cut(news, REQUESTS, |kind, body| {
            // Only a statement that was too long to keep has no body.
            recorder.heard.unread += u64::from(matches!(kind, b'Q' | b'P') && body.is_empty());
            self.exchange.take_request(kind, body);
        })
    }

    fn hear_reply(
        &mut self,
        excerpt: &Excerpt,
        bytes: &[u8],
        recorder: &mut Recorder,
    ) -> Result<(), LostPlace> {
        let news = self.replies.news(excerpt, bytes)?;
        if !self.reads_replies {
            return Ok(());
        }
        self.replies.cut(news, REPLIES, |kind, body| {
            self.exchange.take_reply(kind, body, recorder);
        })
    }
}

impl Exchange {
    fn take_request(&mut self, kind: u8, body: &[u8]) {
        let mut strings = body.split(|&byte| byte == 0);
        let mut next = || strings.next().unwrap_or_default();
        match kind {
            b'Q' => {
                self.awaited.extend(texts(next()).map(Awaited::Completion));
                self.awaited.push_back(Awaited::Ready);
            }
            b'P' => {
                self.prepared
                    .insert(next().to_vec(), texts(next()).next().flatten());
            }
            b'B' => {
                let (portal, text) = (next().to_vec(), self.prepared.get(next()));
                self.portals.insert(portal, text.cloned().flatten());
            }
            b'E' => {
                let text = self.portals.get(next()).cloned().flatten();
                self.awaited.push_back(Awaited::Completion(text));
            }
            // Sync and FunctionCall.
            b'S' | b'F' => self.awaited.push_back(Awaited::Ready),
            _ => {}
        }
    }

    fn take_reply(&mut self, kind: u8, body: &[u8], recorder: &mut Recorder) {
        match (kind, body) {
            (b'C', b"COMMIT\0") => {
                self.complete(body, recorder);
                self.end_transaction(true, recorder);
            }
            (b'C', b"PREPARE TRANSACTION\0") => {
                self.complete(body, recorder);
                recorder
                    .prepared
                    .push(std::mem::take(&mut self.transaction));
            }
            // Normal forms have no names, so this is taken to be the latest that was prepared.
            (b'C', b"COMMIT PREPARED\0" | b"ROLLBACK PREPARED\0") => {
                self.complete(body, recorder);
                self.transaction = recorder.prepared.pop().unwrap_or_default();
                self.is_interactive = true;
                self.end_transaction(body.starts_with(b"COMMIT"), recorder);
            }
            // CommandComplete, PortalSuspended and EmptyQueryResponse each answer one execution.
            (b'C' | b's' | b'I', _) => self.complete(body, recorder),
            (b'E', _) => self.is_doomed = true,
            (b'Z', status) => {
                while let Some(Awaited::Completion(_)) = self.awaited.pop_front() {}
                if status == b"I" {
                    self.end_transaction(!self.is_doomed, recorder);
                } else {
                    self.is_interactive = true;
                    (self.transaction.last().into_iter()).for_each(|text| recorder.left_open(text));
                }
            }
            _ => {}
        }
    }

    fn complete(&mut self, tag: &[u8], recorder: &mut Recorder) {
        self.is_doomed = tag == b"ROLLBACK\0";
        let is_completion = |awaited: &mut Awaited| matches!(awaited, Awaited::Completion(_));
        if let Some(Awaited::Completion(Some(text))) = self.awaited.pop_front_if(is_completion)
            && recorder.ran(&text, tag.ends_with(b" 0\0"))
            && !self.transaction.contains(&text)
        {
            self.transaction.push(text);
        }
    }

    fn end_transaction(&mut self, is_committed: bool, recorder: &mut Recorder) {
        let statements = std::mem::take(&mut self.transaction);
        if is_committed && !statements.is_empty() {
            recorder.committed(statements, self.is_interactive);
        }
        (self.is_interactive, self.is_doomed) = (false, false);
        self.portals.retain(|portal, _| portal.is_empty());
    }
}

fn texts(sql: &[u8]) -> impl Iterator<Item = Option<String>> + use<> {
    let forms = normal_forms(&String::from_utf8_lossy(sql)).into_iter();
    forms.map(|form| {
        let verb = form.text.split(' ').next().unwrap_or_default();
        (!PUNCTUATION.contains(&verb)).then_some(form.text)
    })
}

/// The code of a message that opens a connection. These alone have no type before their length.
fn opening(bytes: &[u8]) -> Option<u32> {
    let (length, rest) = bytes.split_first_chunk()?;
    let code = u32::from_be_bytes(*rest.first_chunk()?);
    (u32::from_be_bytes(*length) as usize == bytes.len()).then_some(code)
}
