//! What the observer saw and what agents said, as the history stores it.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use super::ClientId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskCounts {
    pub pending: u64,
    pub running: u64,
    pub done: u64,
    pub failed: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskChange {
    pub task: String,
    pub state: TaskState,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// The queue's own count of claims, if the query has a column `attempts`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TaskState {
    Pending,
    Running,
    Done,
    Failed,
    /// Its row was deleted, which is how some queues say "done".
    Gone,
}

/// A server process that holds something which others may need.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Backend {
    pub pid: u32,
    /// As the server sees it; none over a Unix socket.
    pub client: Option<SocketAddr>,
    pub application: String,
    /// Such as `idle in transaction`.
    pub state: String,
    /// Seconds since the backend started, its state last changed, and its transaction began.
    pub age: f64,
    pub state_age: f64,
    pub transaction_age: Option<f64>,
    /// Its latest statement, with the literals masked.
    pub statement: String,
    /// Those that can block a writer, such as `advisory lock 42` or `rows of tasks`.
    pub locks: Vec<String>,
    /// How many backends wait for it.
    pub blocks: u32,
}

/// What a sample of the backends could see, and what shows whether the agents were on that server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerView {
    /// When the query was sent, in seconds since the run began.
    pub asked: f64,
    /// The one that the queries of the experiment read.
    pub database: String,
    /// Where pgchaos reached the server, and where the server says that it is.
    pub reached_at: Option<SocketAddr>,
    pub address: Option<SocketAddr>,
    /// The clients that no earlier sample listed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub arrivals: Vec<Client>,
    /// By database: the sessions that others have open or have begun since the first sample.
    pub sessions: BTreeMap<String, u64>,
    /// The backends of roles that the observer may not see.
    pub hidden: u32,
    /// Those with `track_activities` off.
    pub untracked: u32,
    /// The holders beyond those that a sample lists.
    pub unlisted: u32,
    pub allows_two_phase: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub prepared: Vec<PreparedTransaction>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Client {
    /// 0 over a Unix socket, where `backend` is given.
    pub port: u16,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backend: Option<u32>,
    pub database: String,
    /// Seconds since its backend started.
    pub age: f64,
}

impl Client {
    pub fn id(&self) -> ClientId {
        (self.backend).map_or(ClientId::Port(self.port), ClientId::Backend)
    }
}

impl Backend {
    pub fn client_id(&self) -> ClientId {
        (self.client).map_or(ClientId::Backend(self.pid), |it| ClientId::Port(it.port()))
    }
}

/// A row of `pg_prepared_xacts`. It has no backend, and outlives a restart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PreparedTransaction {
    pub gid: String,
    pub database: String,
    pub age: f64,
    pub locks: Vec<String>,
}

/// An event that an agent reported.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentEvent {
    /// pgchaos's name for the agent; failing that, its `agent_id` or its file.
    pub agent: String,
    /// The documented name where the agent used that or a synonym; else as it was written.
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub correlation_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection_state: Option<String>,
}
