//! The names of the events that pgchaos writes, so that a test cannot look for one that does not exist.

use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    Started,
    ServerStarted,
    Attached,
    ServiceCovered,
    AgentJoined,
    AgentExited,
    AgentHealth,
    AgentsActive,
    SwarmHealth,
    ConnectionOpened,
    OtherDatabase,
    ConnectionAnswered,
    ConnectionStruck,
    ConnectionTried,
    ConnectionReleased,
    ConnectionClosed,
    Armed,
    FaultStarted,
    Hit,
    VictimEnded,
    VictimReturned,
    CommitsLost,
    FaultEnded,
    AbortCondition,
    Aborted,
    Interrupted,
    RolledBack,
    StoppingAgents,
    Settled,
    Executions,
    Executed,
    Tasks,
    ExecutedButPending,
    LiveOwners,
    Backends,
    Observer,
    ServerRestarted,
    LeasesExpired,
    Call,
    UnseenTraffic,
    OtherHost,
    LocalService,
    MakingReferences,
    References,
    Data,
    Unfinished,
    LastOutput,
    Checked,
    RunningAgain,
    Compared,
    ExpectedCalls,
    AgentEvent,
    LogMatched,
    OutputRead,
    Writes,
    Invariant,
    Statements,
    Note,
    Doubt,
    Failure,
    Finished,
    DryRun,
}

impl Event {
    /// Panics on a name that is not here: pgchaos has renamed an event, or gained one.
    #[track_caller]
    pub fn of(record: &Value) -> Self {
        Self::deserialize(&record["event"]).unwrap()
    }

    #[track_caller]
    pub fn is(self, record: &Value) -> bool {
        Self::of(record) == self
    }
}
