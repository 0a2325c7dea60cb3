//! The lines of `history.jsonl`. This is a stored format: add to it, rename nothing.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::experiment::Plan;

/// The version of the history and of `report.json`.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub event: Event,
    /// The wall clock, in RFC 3339.
    pub time: String,
    /// Seconds since the run began, on a clock that never steps.
    pub at: f64,
}

/// `fault` is an index into the plan's faults; `connection` is the socket's cookie.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Event {
    /// Always the first line.
    Started {
        format: u32,
        run: String,
        version: String,
        kernel: String,
        seed: u64,
        plan: Box<Plan>,
    },
    ServerStarted {
        pid: u32,
        port: u16,
    },
    /// The programs are in the kernel and see the target's traffic. No fault is live yet.
    Attached {
        port: u16,
        cgroups: Vec<String>,
        took_ms: f64,
    },
    /// An agent was started or found. A restarted agent comes again under the same name.
    AgentJoined {
        agent: String,
        pid: Option<u32>,
        /// Whether it is in the target's `share`.
        chosen: bool,
        /// The exited agent whose place it takes, in the count of healthy agents too.
        replaces: Option<String>,
    },
    AgentExited {
        agent: String,
        /// Known only for agents that pgchaos started.
        code: Option<i32>,
        signal: Option<i32>,
        /// pgchaos ended it, so this is no crash.
        stopped: bool,
    },
    AgentHealth {
        agent: String,
        state: HealthState,
    },
    /// The answer of `[health]`, each time that it changes.
    SwarmHealth {
        healthy: bool,
        detail: String,
    },
    /// An attempt to connect, or a connection that was open before the run.
    ConnectionOpened {
        connection: u64,
        agent: String,
        existing: bool,
    },
    ConnectionClosed {
        connection: u64,
        agent: String,
    },
    /// The baseline is over, and the faults due at the start are live.
    Armed {
        /// Loading, attaching and finding open connections, plus putting these faults live.
        took_ms: f64,
    },
    FaultStarted {
        fault: usize,
    },
    /// A fault took effect on a connection, and its follow-up is done.
    Hit {
        fault: usize,
        kind: String,
        /// Counts the fault's firings from 1. The hits of one sweep share it.
        firing: u32,
        agent: String,
        connection: u64,
        client: SocketAddr,
        server: SocketAddr,
        /// The start of the statement that tripped the fault, with its literals masked.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        statement: Option<String>,
    },
    FaultEnded {
        fault: usize,
    },
    /// The abort condition began or ceased to hold.
    AbortCondition {
        holds: bool,
    },
    Aborted {
        reason: String,
    },
    Interrupted {
        signal: String,
    },
    /// No rule is active any more.
    RolledBack {
        took_ms: f64,
    },
    /// The wait for recovery is over.
    Settled {
        recovered: bool,
    },
    /// From `[queue] executions`: how many times each task took effect, where that is over once.
    Executions {
        phase: Phase,
        total: u64,
        repeated: Vec<Repeated>,
    },
    /// From `[expect] no_rows`.
    Invariant {
        phase: Phase,
        sql: String,
        rows: u64,
        sample: Vec<Vec<Option<String>>>,
    },
    /// Worth knowing, but no ground for any verdict.
    Note {
        text: String,
    },
    /// Something that keeps the run from saying "held".
    Doubt {
        text: String,
    },
    /// The host or pgchaos failed.
    Failure {
        text: String,
    },
    /// Always the last line, unless pgchaos was killed.
    Finished {
        verdict: Verdict,
        exit: u8,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HealthState {
    Healthy,
    Unhealthy,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Before,
    After,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repeated {
    pub task: String,
    pub executions: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Held,
    Failed,
    Aborted,
    Inconclusive,
}
