//! What a kind of fault asks of the kernel and of user space. Nothing here does I/O.

use std::time::Duration;

use chaos_ebpf::Chance;

use fastrand::Rng;

use super::{Argv, Direction, Ending, Signal};

pub enum Behaviour {
    /// The kernel holds the connection, and user space ends it.
    End(Box<dyn Ending>),
    /// The kernel drops packets by itself.
    Drop {
        direction: Direction,
        chance: Chance,
    },
    /// The kernel takes the reply off the wire, and user space delivers it.
    Relay(Box<dyn Relay>),
    /// User space does it to each victim's processes.
    OnProcesses(ProcessAct),
    /// User space does it to the server, or to the host.
    OnServer(ServerAct),
}

impl Behaviour {
    /// Whether the kernel has no part in it.
    pub fn is_act(&self) -> bool {
        matches!(self, Self::OnProcesses(_) | Self::OnServer(_))
    }
}

/// `run/faults/process` carries it out, journals it, and takes it back when the fault lifts.
pub enum ProcessAct {
    /// One that stops a process is taken back with SIGCONT.
    Signal(Signal),
    /// The cgroup freezer, which unlike SIGSTOP shows to neither the process nor its parent.
    Freeze,
    /// A cgroup's file, and its value for a victim that has so many bytes of memory in use.
    Limit(&'static str, Box<dyn Fn(u64) -> String>),
}

impl ProcessAct {
    /// The value is a number, or a quota and a period. Of several runs' values, the least holds.
    pub fn limit<T: ToString>(file: &'static str, value: impl Fn(u64) -> T + 'static) -> Self {
        Self::Limit(file, Box::new(move |in_use| value(in_use).to_string()))
    }

    /// The cgroup controller that it needs.
    pub fn controller(&self) -> Option<&'static str> {
        match self {
            Self::Limit(file, _) => file.split('.').next(),
            Self::Signal(_) | Self::Freeze => None,
        }
    }
}

/// `run/faults/server` carries it out, as a task beside the run's loop.
pub enum ServerAct {
    /// Calls this SQL function with the PID of the backend of each of the target's connections.
    EndBackends(&'static str),
    /// By the user's command, or else of the disposable server.
    Restart(Option<Argv>),
    /// Has the backend of the connection that trips it raise this error.
    Raise { sqlstate: String, message: String },
    /// Turns the sessions that are open read-only.
    Demote,
    /// Ends the disposable server, and promotes a standby that is so far behind.
    Failover { lag: Duration },
    /// Takes every connection slot that is free, or comes free.
    HoldSlots,
    /// `run` is killed when the fault lifts. `undo` then runs, exactly once.
    Command { run: Argv, undo: Option<Argv> },
}

impl ServerAct {
    /// Whether the server goes down, and a server comes back at its address.
    pub fn takes_server_down(&self) -> bool {
        matches!(self, Self::Restart(_) | Self::Failover { .. })
    }

    /// Whether a connection that it hits is gone afterwards.
    pub fn ends_sessions(&self) -> bool {
        self.takes_server_down() || matches!(self, Self::EndBackends(_))
    }

    /// Whether the server cannot go through it a second time in one run.
    pub fn happens_once(&self) -> bool {
        matches!(self, Self::Demote | Self::Failover { .. })
    }

    /// What it changes on the server that a plan does not say otherwise, and whom else that touches.
    pub fn side_effects(&self) -> Option<&'static str> {
        Some(match self {
            Self::Raise { .. } => {
                "adds a schema pgchaos_fault_…, and to each table a trigger and a statistics object, until the rollback; as a superuser, event triggers for new tables too. Other clients run these, and get no error"
            }
            Self::Demote => {
                "sets default_transaction_read_only on with ALTER SYSTEM, and off for new sessions with ALTER ROLE ALL, until it lifts. Other clients are not left alone: their open sessions turn read-only too"
            }
            Self::Failover { .. } => "starts a standby of the disposable server",
            _ => return None,
        })
    }
}

/// What happens to a reply's bytes between the wire and the agent.
pub trait Relay {
    /// When to deliver `bytes`, which it may alter; `None` for when the fault lifts.
    fn carry(&self, bytes: &mut [u8], times: Times, random: &mut Rng) -> Option<Duration>;

    /// The most bytes to deliver in one go.
    fn burst(&self) -> usize {
        usize::MAX
    }
}

/// Held bytes may leave no sooner than `ready`, and the bytes before them leave at `previous`.
#[derive(Clone, Copy, Default)]
pub struct Times {
    pub ready: Duration,
    pub previous: Duration,
}
