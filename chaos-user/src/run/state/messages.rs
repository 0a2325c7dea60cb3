//! What the driver tells the state machine, and what it is told to do.

use std::time::Duration;

use crate::checks::RunState;
use crate::history::Event;
use crate::observe::{Headcount, HealthTracker};

pub enum Input {
    /// Time has passed, or something that is observed has changed.
    Tick,
    /// The agents' health was so for a moment, which may break the abort window.
    Headcount(Headcount),
    Signal(&'static str),
    /// The stop file, or a target that has grown to include what the guards refuse.
    Abort(String),
    /// If the guardian has stepped in, the agents that were started are gone too.
    LeaseLapsed {
        guardian_stepped_in: bool,
    },
    /// A fault could not be injected. The run is rolled back, and then judged.
    FaultFailed,
    /// The driver cannot go on. The run is rolled back, and ends.
    Error,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Record(Event),
    StartAgents,
    /// Starts a script for the second time.
    RunAgain {
        only_failed: bool,
    },
    TakeLease,
    /// Puts a fault's rule live from `armed` to `until`.
    Arm {
        fault: usize,
        armed: Duration,
        until: Duration,
        round: u32,
    },
    Fire {
        fault: usize,
        round: u32,
    },
    /// Ends a pulse.
    Heal(usize),
    /// Heals, and lets go of the connections that the fault has left half open.
    End(usize),
    HealAll,
    ReleaseLease,
    /// Tells the guardian that no fault is active.
    Disarm,
    /// Records what the kernel lost and heard.
    ReadTotals,
    FinishSampling,
    FinishOutput,
    /// The next phase waits for it.
    Start(Job),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Job {
    /// Gives the server the triggers or the standby that the faults need.
    PrepareServer,
    /// Takes the triggers away, while the guardian would still step in.
    RestoreServer,
    RollbackCommand,
    ExpireLeases,
    /// Takes a snapshot, and compares it unless the run is a reference.
    Compare,
    CheckCommand,
    /// With how long a row of `no_rows` must stay.
    LastQueries(Duration),
    /// Those that were reported by the end of the settling, or else the later ones.
    LookUpWrites {
        late: bool,
    },
    StopAgents,
    /// Finds the lines that sent the statements.
    Trace,
}

#[derive(Clone, Copy)]
pub struct Observed<'a> {
    pub run_state: &'a RunState,
    pub health: &'a HealthTracker,
    pub busy: Busy,
}

/// What the driver's parts are in the middle of.
#[derive(Clone, Copy, Default)]
pub struct Busy {
    pub agents_are_starting: bool,
    /// Each started agent has exited for good.
    pub workload_has_ended: bool,
    /// A connection that was picked or held has yet to get its follow-up.
    pub is_following_up: bool,
    pub faults_are_starting: bool,
    pub faults_are_healing: bool,
    /// Something that was killed may yet come back.
    pub awaits_a_return: bool,
    /// A collector owes its first sample, or the last that it was asked for.
    pub is_collecting: bool,
    pub has_job: bool,
    /// For how long a recording has heard no new statement.
    pub quiet_for: Option<Duration>,
    /// In a reference: how many of the agents' statements have found no row, and whether one was LISTEN.
    pub empty_runs: u64,
    pub listens: bool,
}
