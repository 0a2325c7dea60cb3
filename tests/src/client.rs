//! A Postgres client on a bare socket. Unlike a driver it retries nothing and hides no errno.

use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use nix::errno::Errno;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::{DataRowBody, ErrorResponseBody, Message};
use postgres_protocol::message::frontend;
use serde::{Deserialize, Serialize};
use socket2::{SockAddr, Socket, Type};

/// Rows of text, in which null is empty.
pub type Answer = Result<Vec<Vec<String>>, Failure>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Failure {
    Errno(i32),
    EndOfFile,
    Server {
        sqlstate: String,
        message: String,
    },
    /// The time ran out with the connection still open.
    Silence,
    /// The bytes were not the protocol.
    Garbled,
}

pub const RESET: Answer = Err(Failure::Errno(Errno::ECONNRESET as i32));
pub const REFUSED: Answer = Err(Failure::Errno(Errno::ECONNREFUSED as i32));
pub const TIMED_OUT: Answer = Err(Failure::Errno(Errno::ETIMEDOUT as i32));

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match (error.kind(), error.raw_os_error()) {
            (io::ErrorKind::WouldBlock, _) | (io::ErrorKind::TimedOut, None) => Self::Silence,
            (_, Some(errno)) => Self::Errno(errno),
            (_, None) => Self::Garbled,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Login {
    pub user: String,
    pub password: String,
    pub database: String,
}

impl Default for Login {
    fn default() -> Self {
        Self {
            user: "postgres".into(),
            password: String::new(),
            database: "postgres".into(),
        }
    }
}

pub struct Client {
    pub socket: Socket,
    pub backend: i32,
    secret_key: i32,
    inbox: BytesMut,
}

impl Client {
    pub fn connect(address: &SockAddr, login: &Login, within: Duration) -> Result<Self, Failure> {
        let mut client = Self::open(address, within)?;
        client.log_in(login, Instant::now() + within)?;
        Ok(client)
    }

    fn open(address: &SockAddr, within: Duration) -> Result<Self, Failure> {
        let socket = Socket::new(address.domain(), Type::STREAM, None)?;
        socket.connect_timeout(address, within)?;
        socket.set_write_timeout(Some(crate::patience()))?;
        Ok(Self {
            socket,
            backend: 0,
            secret_key: 0,
            inbox: BytesMut::new(),
        })
    }

    fn log_in(&mut self, login: &Login, deadline: Instant) -> Result<(), Failure> {
        let parameters = [("user", &*login.user), ("database", &*login.database)];
        self.write(|out| frontend::startup_message(parameters, out))?;
        let mut scram = ScramSha256::new(login.password.as_bytes(), ChannelBinding::unsupported());
        loop {
            match self.next_message(deadline)? {
                Message::AuthenticationSasl(_) => self.write(|out| {
                    frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), out)
                })?,
                Message::AuthenticationSaslContinue(challenge) => {
                    scram.update(challenge.data())?;
                    self.write(|out| frontend::sasl_response(scram.message(), out))?;
                }
                Message::BackendKeyData(key) => {
                    (self.backend, self.secret_key) = (key.process_id(), key.secret_key())
                }
                Message::ErrorResponse(error) => return Err(server_error(&error)?),
                Message::ReadyForQuery(_) => return Ok(()),
                _ => {}
            }
        }
    }

    pub fn cancel(&self) -> Answer {
        let mut courier = Self::open(&self.socket.peer_addr()?, crate::patience())?;
        courier.write(|out| {
            frontend::cancel_request(self.backend, self.secret_key, out);
            Ok(())
        })?;
        courier.read(crate::patience())
    }

    pub fn query(&mut self, sql: &str) -> Answer {
        self.send(sql)?;
        self.read(crate::patience())
    }

    pub fn send(&mut self, sql: &str) -> Result<(), Failure> {
        self.write(|out| frontend::query(sql, out))
    }

    /// Reads up to ReadyForQuery. COPY TO is thrown away, and COPY FROM is fed for all of `within`.
    pub fn read(&mut self, within: Duration) -> Answer {
        let deadline = Instant::now() + within;
        let mut rows = Vec::new();
        let mut error = None;
        loop {
            match self.next_message(deadline) {
                Ok(Message::DataRow(row)) => rows.push(columns(&row)?),
                Ok(Message::CopyInResponse(_)) => self.feed_copy(deadline)?,
                Ok(Message::ErrorResponse(body)) => error = Some(server_error(&body)?),
                Ok(Message::ReadyForQuery(_)) => return error.map_or(Ok(rows), Err),
                Ok(_) => {}
                // A FATAL says more than the end of file that follows it.
                Err(failure) => return Err(error.unwrap_or(failure)),
            }
        }
    }

    fn feed_copy(&mut self, deadline: Instant) -> Result<(), Failure> {
        let lines = "1\n".repeat(16 * 1024);
        while Instant::now() < deadline {
            self.write(|out| {
                frontend::CopyData::new(lines.as_bytes()).map(|data| data.write(out))
            })?;
        }
        Err(Failure::Silence)
    }

    fn write(
        &mut self,
        encode: impl FnOnce(&mut BytesMut) -> io::Result<()>,
    ) -> Result<(), Failure> {
        let mut message = BytesMut::new();
        encode(&mut message)?;
        Ok(self.socket.write_all(&message)?)
    }

    fn next_message(&mut self, deadline: Instant) -> Result<Message, Failure> {
        loop {
            if let Some(message) = Message::parse(&mut self.inbox)? {
                return Ok(message);
            }
            let left = deadline.saturating_duration_since(Instant::now());
            // To the kernel, a timeout that rounds to zero means none.
            if left < Duration::from_millis(1) {
                return Err(Failure::Silence);
            }
            self.socket.set_read_timeout(Some(left))?;
            let mut chunk = [0; 64 * 1024];
            match self.socket.read(&mut chunk) {
                Ok(0) => return Err(Failure::EndOfFile),
                Ok(length) => self.inbox.extend_from_slice(&chunk[..length]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}

fn columns(row: &DataRowBody) -> io::Result<Vec<String>> {
    let text = |range| String::from_utf8_lossy(&row.buffer()[range]).into_owned();
    let values = row.ranges().map(|range| Ok(range.map(text)));
    values.map(|value| Ok(value.unwrap_or_default())).collect()
}

fn server_error(body: &ErrorResponseBody) -> io::Result<Failure> {
    let field = |tag| -> io::Result<String> {
        let found = body.fields().find(|field| Ok(field.type_() == tag))?;
        let text = found.map(|field| String::from_utf8_lossy(field.value_bytes()).into_owned());
        Ok(text.unwrap_or_default())
    };
    Ok(Failure::Server {
        sqlstate: field(b'C')?,
        message: field(b'M')?,
    })
}
