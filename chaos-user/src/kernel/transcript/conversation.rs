//! Pairs one connection's statements with their replies.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use chaos_ebpf::wire::Verb;
use chaos_ebpf::{Directions, Excerpt};
use itertools::Itertools;

use super::forecast::Forecast;
use super::recorder::{Recorder, Work};
use super::statement::{Statement, UNSEEN, statements};
use super::stream::{LostPlace, Stream};
use super::{LoggedStatement, LoggedTransaction};

/// The messages whose bodies are read: Query, Parse, Bind and Execute.
const REQUESTS: &[u8] = b"QPBE";
/// CommandComplete and ReadyForQuery.
const REPLIES: &[u8] = b"CZ";
const ASKS_FOR_ENCRYPTION: [u32; 2] = [80_877_103, 80_877_104];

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
    /// `None` if the connection's opening was not seen.
    database: Option<String>,
    prepared: HashMap<Vec<u8>, Statement>,
    portals: HashMap<Vec<u8>, Statement>,
    forecast: Forecast,
    awaited: VecDeque<Awaited>,
    transaction: Work,
    is_interactive: bool,
    is_doomed: bool,
    /// The transaction under way, for the log.
    logged: LoggedTransaction,
    latest_request: Duration,
}

enum Awaited {
    Completion(Statement),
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
            let is_new = |it: &Awaited| matches!(it, Awaited::Completion(Statement { text: Some(text), .. }) if !recorder.knows(text));
            let has_lost_one = is_request || self.exchange.awaited.iter().any(is_new);
            recorder.heard.unread += u64::from(has_lost_one);
            self.requests.start_over();
            self.replies.start_over();
            self.exchange = Exchange {
                database: self.exchange.database.take(),
                prepared: std::mem::take(&mut self.exchange.prepared),
                ..Exchange::default()
            };
            self.reads_replies = false;
        }
    }

    /// A transaction that is still open is never committed.
    pub fn end(self, recorder: &mut Recorder) {
        recorder.log.push(LoggedTransaction {
            is_interactive: true,
            ..self.exchange.logged
        });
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
            self.exchange = Exchange {
                database: database_in(news.0),
                ..Exchange::default()
            };
            self.replies.start_over();
            self.reads_replies = !ASKS_FOR_ENCRYPTION.contains(&code);
            return Ok(());
        }
        self.reads_replies |= !news.0.is_empty();
        if !news.0.is_empty() {
            self.exchange.latest_request = Duration::from_nanos(excerpt.at);
            self.exchange.logged.connection = excerpt.session;
        }
        self.requests.cut(news, REQUESTS, |kind, body| {
            // Only a statement that was too long to keep has no body.
            recorder.heard.unread += u64::from(matches!(kind, b'Q' | b'P') && body.is_empty());
            self.exchange.take_request(kind, body, recorder);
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
    fn take_request(&mut self, kind: u8, body: &[u8], recorder: &mut Recorder) {
        let mut strings = body.split(|&byte| byte == 0);
        let mut next = || strings.next().unwrap_or_default();
        match kind {
            b'Q' => {
                statements(next(), recorder).for_each(|it| self.execute(it, recorder));
                self.end_batch(recorder);
            }
            b'P' => {
                let (name, statement) = (next().to_vec(), statements(next(), recorder).next());
                self.prepared.insert(name, statement.unwrap_or(UNSEEN));
            }
            b'B' => {
                let (portal, statement) = (next().to_vec(), self.prepared.get(next()));
                self.portals
                    .insert(portal, statement.cloned().unwrap_or(UNSEEN));
            }
            b'E' => {
                let statement = self.portals.get(next()).cloned().unwrap_or(UNSEEN);
                self.execute(statement, recorder);
            }
            // Only a COPY that the server refuses has this Sync answered.
            b'S' if self.forecast.is_copying => self.awaited.push_back(Awaited::Ready),
            // Sync and FunctionCall.
            b'S' | b'F' => self.end_batch(recorder),
            // CopyData, CopyDone and CopyFail: the COPY began, so its Syncs were ignored.
            b'd' | b'c' | b'f' if self.forecast.is_copying => {
                while (self.awaited.pop_back_if(|it| matches!(it, Awaited::Ready))).is_some() {}
                self.forecast.is_copying = kind == b'd';
                self.forecast.has_failed |= kind == b'f';
            }
            _ => {}
        }
    }

    fn execute(&mut self, mut statement: Statement, recorder: &mut Recorder) {
        statement.sent = self.latest_request;
        (self.forecast).execute(statement.text.as_deref(), statement.verb, recorder);
        self.awaited.push_back(Awaited::Completion(statement));
    }

    fn end_batch(&mut self, recorder: &mut Recorder) {
        self.forecast.end_batch(recorder);
        self.awaited.push_back(Awaited::Ready);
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
            (b'C', b"ROLLBACK\0") => {
                let verb = self.complete(body, recorder);
                // One that was prepared unseen may have gone only to a savepoint.
                if ![Verb::ROLLBACK_TO, Verb::UNKNOWN].contains(&verb) {
                    self.end_transaction(false, recorder);
                }
            }
            // CommandComplete, PortalSuspended and EmptyQueryResponse each answer one execution.
            (b'C' | b's' | b'I', _) => _ = self.complete(body, recorder),
            (b'E', _) => {
                self.is_doomed = true;
                let is_in_open_batch = !self.awaited.iter().any(|it| matches!(it, Awaited::Ready));
                self.forecast.has_failed |= is_in_open_batch || self.forecast.is_copying;
            }
            (b'Z', status) => {
                while let Some(Awaited::Completion(failed)) = self.awaited.pop_front() {
                    self.log(&failed, None, recorder);
                }
                if let ([status], true) = (status, self.awaited.is_empty()) {
                    self.forecast.correct(*status);
                }
                if status == b"I" {
                    self.end_transaction(!self.is_doomed, recorder);
                } else {
                    self.is_interactive = true;
                    (self.transaction.last().into_iter())
                        .for_each(|(text, _)| recorder.left_open(text));
                }
            }
            _ => {}
        }
    }

    /// Gives the verb of the statement that has completed.
    fn complete(&mut self, tag: &[u8], recorder: &mut Recorder) -> Verb {
        self.is_doomed = tag == b"ROLLBACK\0";
        let is_completion = |awaited: &mut Awaited| matches!(awaited, Awaited::Completion(_));
        let Some(Awaited::Completion(statement)) = self.awaited.pop_front_if(is_completion) else {
            return Verb::UNKNOWN;
        };
        let is_empty = tag.ends_with(b" 0\0");
        if statement.changes_the_database {
            (recorder.heard.changed_databases).extend(self.database.clone());
        }
        let has_room = (statement.text.as_ref()).is_some_and(|text| recorder.ran(text, is_empty));
        self.log(&statement, Some(rows_in(tag)), recorder);
        if let Some(text) = statement.text.filter(|_| has_room) {
            match self.transaction.iter_mut().find(|(it, _)| *it == text) {
                Some((_, has_rows)) => *has_rows |= !is_empty,
                None => self.transaction.push((text, !is_empty)),
            }
        }
        statement.verb
    }

    fn log(&mut self, statement: &Statement, rows: Option<u64>, recorder: &mut Recorder) {
        let place = (statement.text.as_ref()).and_then(|text| recorder.place_of(text));
        if (place.is_some() || statement.is_savepoint) && recorder.log.has_room() {
            self.logged.statements.push(LoggedStatement {
                statement: place,
                sent: statement.sent,
                changes: statement.changes_the_database,
                rows,
                tag: statement.tag.clone(),
            });
        }
    }

    fn end_transaction(&mut self, is_committed: bool, recorder: &mut Recorder) {
        recorder.log.push(LoggedTransaction {
            connection: self.logged.connection,
            statements: std::mem::take(&mut self.logged.statements),
            is_interactive: self.is_interactive,
            is_committed,
            ended: Some(self.latest_request),
        });
        let statements = std::mem::take(&mut self.transaction);
        if is_committed && !statements.is_empty() {
            recorder.committed(statements, self.is_interactive);
        }
        (self.is_interactive, self.is_doomed) = (false, false);
        self.portals.retain(|portal, _| portal.is_empty());
    }
}

/// What a CommandComplete counts.
fn rows_in(tag: &[u8]) -> u64 {
    let tag = String::from_utf8_lossy(tag);
    let last_word = tag.trim_end_matches('\0').rsplit(' ').next();
    last_word.and_then(|it| it.parse().ok()).unwrap_or(0)
}

/// The code of a message that opens a connection. These alone have no type before their length.
fn opening(bytes: &[u8]) -> Option<u32> {
    let (length, rest) = bytes.split_first_chunk()?;
    let code = u32::from_be_bytes(*rest.first_chunk()?);
    (u32::from_be_bytes(*length) as usize == bytes.len()).then_some(code)
}

/// The database that a StartupMessage asks for. It defaults to the user's name.
fn database_in(opening: &[u8]) -> Option<String> {
    let strings = opening.get(8..)?.split(|&byte| byte == 0);
    let parameters: HashMap<_, _> = strings.tuples().collect();
    let mut names = [&b"database"[..], b"user"].into_iter();
    let name = names.find_map(|key| parameters.get(key).filter(|it| !it.is_empty()))?;
    Some(String::from_utf8_lossy(name).into_owned())
}
