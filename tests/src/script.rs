//! What a test tells `test-agent` on its stdin: a line of JSON each, answered by an `Answer`.

use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Answer;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Answers with the PID, as the agent sees it.
    Hello,
    /// Answers with the connection's number, its backend's PID and its local address.
    Connect {
        server: SocketAddr,
        within: Duration,
    },
    /// The same through a Unix socket, with no local address.
    ConnectLocally(PathBuf),
    On(usize, Action),
    /// Starts a child that is an agent too, and answers with its number.
    Fork,
    Child(usize, Box<Request>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Action {
    Send(String),
    Write(Vec<u8>),
    /// Sends a CancelRequest on a connection of its own, and answers with how that one ends.
    Cancel,
    Read(Duration),
    SetUserTimeout(Duration),
    /// Closes the socket with no goodbye, as a client does that has timed out.
    Abandon,
}

/// The asking end of an agent's stdin and stdout.
pub struct Channel {
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Channel {
    pub fn to(agent: &mut Child) -> Self {
        Self {
            requests: agent.stdin.take().unwrap(),
            answers: BufReader::new(agent.stdout.take().unwrap()),
        }
    }

    /// Every request has a time limit of its own, so this needs none.
    pub fn ask(&mut self, request: &Request) -> Answer {
        let line = serde_json::to_string(request).unwrap() + "\n";
        let _ = self.requests.write_all(line.as_bytes());
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        serde_json::from_str(&answer).unwrap_or_else(|_| panic!("the agent died on {request:?}"))
    }
}
