//! Messages to make conversations of, and ways to hold them.

use bytes::BytesMut;
use chaos_ebpf::wire::{Matcher, Outcome, Store, When};
use postgres_protocol::IsNull;
use postgres_protocol::message::frontend;

use crate::connection::Connection;

impl Connection {
    /// Past its start-up.
    pub fn ready(matchers: &[Matcher]) -> Self {
        let mut connection = Self::fresh(matchers);
        connection.send(&[startup()]);
        connection.receive(&[message(b'R', &[0; 4]), ready(b'I')]);
        connection
    }

    pub fn send(&mut self, messages: &[Vec<u8>]) -> Outcome {
        self.feed(true, &messages.concat())
    }

    pub fn receive(&mut self, messages: &[Vec<u8>]) -> Outcome {
        self.feed(false, &messages.concat())
    }

    pub fn text(&self, rule: u32) -> String {
        let text = self
            .store
            .text(self.session.text_id(rule, self.store.tables()))
            .unwrap();
        String::from_utf8_lossy(text.as_bytes()).into_owned()
    }
}

/// For the rules of `every_moment`.
pub fn trips(outcome: Outcome, when: When) -> bool {
    outcome.tripped >> when as u32 & 1 != 0
}

fn encoded(encode: impl FnOnce(&mut BytesMut)) -> Vec<u8> {
    let mut buffer = BytesMut::new();
    encode(&mut buffer);
    buffer.to_vec()
}

pub fn startup() -> Vec<u8> {
    encoded(|buffer| frontend::startup_message([("user", "app")], buffer).unwrap())
}

pub fn ssl_request() -> Vec<u8> {
    encoded(frontend::ssl_request)
}

pub fn query(sql: &str) -> Vec<u8> {
    encoded(|buffer| frontend::query(sql, buffer).unwrap())
}

pub fn parse(name: &str, sql: &str) -> Vec<u8> {
    encoded(|buffer| frontend::parse(name, sql, [], buffer).unwrap())
}

/// With one parameter.
pub fn bind(portal: &str, statement: &str, value: &[u8]) -> Vec<u8> {
    let write = |value: &[u8], buffer: &mut BytesMut| {
        buffer.extend_from_slice(value);
        Ok(IsNull::No)
    };
    encoded(|buffer| {
        assert!(frontend::bind(portal, statement, [], [value], write, [], buffer).is_ok())
    })
}

pub fn execute(portal: &str) -> Vec<u8> {
    encoded(|buffer| frontend::execute(portal, 0, buffer).unwrap())
}

/// Bind and Execute.
pub fn run(statement: &str) -> Vec<u8> {
    [bind("", statement, b"1"), execute("")].concat()
}

pub fn close(kind: u8, name: &str) -> Vec<u8> {
    encoded(|buffer| frontend::close(kind, name, buffer).unwrap())
}

pub fn sync() -> Vec<u8> {
    encoded(frontend::sync)
}

pub fn message(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[kind][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

pub fn complete(tag: &str) -> Vec<u8> {
    message(b'C', format!("{tag}\0").as_bytes())
}

pub fn row(value: &[u8]) -> Vec<u8> {
    message(
        b'D',
        &[&[0, 1][..], &(value.len() as u32).to_be_bytes(), value].concat(),
    )
}

pub fn ready(status: u8) -> Vec<u8> {
    message(b'Z', &[status])
}
