//! The lines of `history.jsonl`. This is a stored format: add to it, rename nothing.

use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use super::{AgentEvent, Backend, ServerView, TaskChange, TaskCounts, Verdict};
use crate::experiment::{Plan, database};

/// The version of the history and of `report.json`.
pub const FORMAT: u32 = 1;
/// From revision 1 on, each source of evidence says how far it got. So a history that lacks such a
/// record has lost evidence, where an older one never had it.
pub const REVISION: u32 = 1;

/// The `signal` of `interrupted`, when a caller of the daemon has asked for the run's end.
pub const STOPPED: &str = "a stop through the daemon";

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
        #[serde(default)]
        revision: u32,
        run: String,
        version: String,
        kernel: String,
        seed: u64,
        plan: Box<Plan>,
        /// It was one fault on request, and no hypothesis was put to the test.
        #[serde(default)]
        injection: bool,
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
    /// Where one of `[services]` is: at the start, and whenever its host name gains an address.
    ServiceCovered {
        service: String,
        port: u16,
        /// All that it has had so far. None means any host.
        addresses: Vec<IpAddr>,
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
        /// It died of a `kill`, so this is no crash either.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        killed: bool,
        /// The status is that of a launcher. How the processes that outlived it ended is not known.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        detached: bool,
    },
    AgentHealth {
        agent: String,
        state: HealthState,
    },
    /// The answer of `[health]`, each time that it changes, and the first after the rollback.
    SwarmHealth {
        healthy: bool,
        detail: String,
    },
    /// The agents that have used a connection since the previous sample. Sampled only in an
    /// experiment with several agents, or with `[compare]`.
    AgentsActive {
        /// They sent a request, or connected.
        sent: Vec<String>,
        /// They did not, but await the answer to an earlier request.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        waiting: Vec<String>,
    },
    /// An attempt to connect, or a connection that was open before the run.
    ConnectionOpened {
        connection: u64,
        agent: String,
        #[serde(default = "database")]
        service: String,
        existing: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        client: Option<SocketAddr>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        server: Option<SocketAddr>,
        /// In place of `client` and `server`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        unix_socket: Option<Box<super::UnixEnds>>,
    },
    /// An agent connected to another Postgres, while the disposable one stood unused.
    OtherDatabase {
        agent: String,
        /// Such as ``the database `app` at 127.0.0.1:5432``.
        place: String,
    },
    /// The server's first successful reply on a connection, or its first since a fault.
    ConnectionAnswered {
        connection: u64,
        agent: String,
    },
    /// A fault took hold. Its `hit` comes once the follow-up is done.
    ConnectionStruck {
        connection: u64,
        agent: String,
        /// It had not been sitting idle.
        busy: bool,
        /// A request was outstanding.
        awaiting: bool,
    },
    /// The agent sent a request on a connection that a fault had touched.
    ConnectionTried {
        connection: u64,
        agent: String,
    },
    /// The agent closed its descriptor for a connection that a fault had touched.
    ConnectionReleased {
        connection: u64,
        agent: String,
    },
    /// TCP is done with it.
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
    /// A fault took effect, and its follow-up is done.
    Hit {
        fault: usize,
        kind: String,
        #[serde(default = "database")]
        service: String,
        /// Counts the fault's firings from 1. The hits of one sweep share it.
        firing: u32,
        agent: String,
        /// `agent` names no agent, but a listener, the server or a command.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        outside: bool,
        /// These three are absent unless it hit a connection.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        connection: Option<u64>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        client: Option<SocketAddr>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        server: Option<SocketAddr>,
        /// In place of `client` and `server`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        unix_socket: Option<Box<super::UnixEnds>>,
        /// The processes that it hit.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pids: Vec<u32>,
        /// The start of the statement that tripped the fault, with its literals masked.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        statement: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        outcome: Option<HitOutcome>,
        /// The fault landed not on `statement`, but on the later step that commits it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        commit: Option<HitCommit>,
    },
    /// Where the agent's code sent the statement of a hit, which is given by its place among the hits.
    HitSource {
        hit: usize,
        stack: super::Stack,
        /// A test sent it, and not the code under test.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_the_tests: bool,
    },
    /// What a `kill` or a `restart` hit has ended. `victim` is the hit's `agent`.
    VictimEnded {
        fault: usize,
        victim: String,
    },
    /// It runs again, or another process has taken its place.
    VictimReturned {
        fault: usize,
        victim: String,
        pid: Option<u32>,
        /// From the hit.
        took_ms: f64,
    },
    /// So many transactions that the old primary had committed are not on the standby that a `failover` promoted.
    CommitsLost {
        fault: usize,
        count: u64,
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
    /// The run has begun its three runs without faults.
    MakingReferences,
    References {
        course: super::Course,
    },
    /// A sample of the compared data: the tables that differ from the sample before.
    Data {
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        changed: Vec<String>,
    },
    /// The work's end was not seen, so no comparison stands.
    Unfinished {
        why: String,
    },
    /// How an agent's output ended, when it had failed.
    LastOutput {
        agent: String,
        lines: super::LastLines,
    },
    /// `[expect] command` has ended. A failure ends with its output.
    Checked {
        failure: Option<String>,
    },
    /// The script is run once more, without faults, on the data that it left.
    RunningAgain,
    /// pytest has started, with pgchaos's plugin.
    SuiteBegan,
    /// A test's fixtures are ready, and its call begins.
    TestBegan {
        test: String,
    },
    /// Its teardown begins.
    TestEnded {
        test: String,
        result: super::TestResult,
    },
    /// The server is ready.
    LoadStarted {
        /// The one on which it listens, if not on `PORT`.
        fixed_port: Option<u16>,
    },
    /// The HTTP responses that the agents have sent since the last such event.
    Answers {
        statuses: super::Statuses,
    },
    /// Those of the requests that were in progress at the first hit.
    AnswersAtTheHit {
        statuses: Vec<u16>,
    },
    ExpectedAnswers {
        expected: super::ExpectedAnswers,
    },
    /// A failure ends with its output.
    LoadEnded {
        failure: Option<String>,
    },
    /// pgchaos begins to stop the agents that it started.
    StoppingAgents,
    /// The wait for recovery is over.
    Settled {
        recovered: bool,
    },
    /// From `[queue] executions`: how many times each task took effect, where that is over once.
    Executions {
        phase: Phase,
        total: u64,
        repeated: Vec<Repeated>,
        /// The rows that named no task. They are not in `total`.
        #[serde(default)]
        nulls: u64,
        /// The column that was read, if the query has several and none is `task_id`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        column: Option<String>,
    },
    /// From `[queue] executions`, as the run goes: its number of rows, when that has changed.
    Executed {
        total: u64,
    },
    /// From `[queue] tasks`: what differs from the sample before. The first sample lists only the
    /// running tasks, and no sample lists a new task that is pending.
    Tasks {
        counts: TaskCounts,
        /// How many became done, failed or gone since the sample before.
        finished: u64,
        changes: Vec<TaskChange>,
        /// When the query was sent, on the clock of `at`. The sample shows a moment since then.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        asked: Option<f64>,
    },
    /// The tasks that are pending, though `executions` has a row for them, when those have changed.
    ExecutedButPending {
        tasks: Vec<String>,
    },
    /// From `[queue] live_owners`, when its answer has changed.
    LiveOwners {
        owners: Vec<String>,
    },
    /// `pg_stat_activity` and `pg_locks`, when they have changed, and at least once a second.
    Backends {
        connections: u32,
        /// How many the server admits, superusers aside.
        slots: u32,
        /// Those with an advisory lock, or a transaction that is not brief.
        holders: Vec<Backend>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        view: Option<Box<ServerView>>,
    },
    /// The observer lost the database, or has it again.
    Observer {
        connected: bool,
        detail: String,
    },
    /// The observer found that the server has restarted since its last sample.
    ServerRestarted,
    /// `expire_leases` under `[queue]` was run.
    LeasesExpired,
    /// With `[compare]`: an HTTP request that an agent sent.
    Call(super::Call),
    /// With `[compare]`: what the agents have sent unread since the last such event.
    UnseenTraffic(super::Unseen),
    /// With `[compare]`: at the first attempt to reach it, and again with each name.
    OtherHost(super::OtherHost),
    /// With `[compare]`: at the first attempt to reach a port of this host that is not the database's.
    LocalService {
        address: SocketAddr,
    },
    /// The calls of the runs without faults.
    ExpectedCalls {
        expected: super::ExpectedCalls,
    },
    /// One of the agents' own events.
    AgentEvent(AgentEvent),
    /// A line of output that matches `[expect] no_logs`. Only the first few are kept.
    LogMatched {
        agent: String,
        pattern: String,
        line: String,
    },
    /// The agents' output and log files have been read to their ends.
    OutputRead {
        lines: u64,
        /// The patterns of `[events] file` that matched no file.
        unmatched: Vec<String>,
    },
    /// The writes that agents had reported by the end, looked up in the database.
    Writes {
        believed: u64,
        missing: Vec<String>,
    },
    /// From `[expect] no_rows`. After the faults, only the rows that stayed through every look.
    Invariant {
        phase: Phase,
        sql: String,
        rows: u64,
        sample: Vec<Vec<Option<String>>>,
        /// The rows of the first look that went again, as work in progress does.
        #[serde(default)]
        passing: u64,
        /// No look was empty, and the rows have no id by which to tell gone from changed.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        kept_changing: bool,
    },
    /// From `[compare]`: how the data differs from that of the runs without faults.
    Compared {
        comparison: super::Comparison,
    },
    /// What a run of `explore` heard on the wire.
    Statements(Box<super::StatementStats>),
    /// With a load: how many rows they counted.
    RowCounts(super::RowCounts),
    /// Who sent them, in a first reference.
    Traces(Box<super::Traces>),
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
        /// How many came before this one.
        #[serde(default)]
        records: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HitCommit {
    /// A COMMIT.
    Explicit,
    /// The end of an implicit transaction, such as a pipeline's Sync.
    Implicit,
}

impl HitCommit {
    /// Names the step that a fault landed on, given its quoted statement.
    pub fn step(commit: Option<Self>, statement: &str) -> String {
        match commit {
            Some(Self::Explicit) => format!("the COMMIT after {statement}"),
            Some(Self::Implicit) => format!("the implicit commit after {statement}"),
            None => statement.into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HitOutcome {
    /// The reply was withheld unread, so nobody knows whether the statement succeeded.
    Unknown,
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
