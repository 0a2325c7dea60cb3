//! Acts: the kinds of fault that pgchaos does to processes and servers, and not to packets.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

use super::{Argv, Fault, Kind, When};

/// By its number on Linux.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signal(pub i32);

impl Signal {
    pub const KILL: Self = Self(libc::SIGKILL);

    /// Whether it leaves a process stopped, and so must be undone.
    pub fn stops(self) -> bool {
        [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU].contains(&self.0)
    }

    /// Whether a process that handles it is still expected to exit.
    pub fn asks_to_exit(self) -> bool {
        [libc::SIGKILL, libc::SIGTERM, libc::SIGINT, libc::SIGQUIT].contains(&self.0)
    }
}

impl Display for Signal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match nix::sys::signal::Signal::try_from(self.0) {
            Ok(named) => f.write_str(named.as_str()),
            Err(_) => write!(f, "signal {}", self.0),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MemoryLimit {
    Bytes(u64),
    /// Of what is in use when the fault fires.
    Percent(f64),
}

impl Display for MemoryLimit {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bytes(bytes) if bytes % (1 << 20) == 0 => write!(f, "{}MiB", bytes >> 20),
            Self::Bytes(bytes) => write!(f, "{}MB", bytes as f64 / 1e6),
            Self::Percent(percent) => write!(f, "{percent}% of its use"),
        }
    }
}

impl Fault {
    /// Whether it is an act that the clock fires, and not a trigger.
    pub fn is_timed_act(&self) -> bool {
        self.kind.is_act() && self.trigger.when == When::Now
    }
}

impl Kind {
    pub fn is_act(&self) -> bool {
        self.acts_on_processes()
            || self.affects_server()
            || matches!(self, Self::Terminate | Self::Command { .. })
    }

    pub fn acts_on_processes(&self) -> bool {
        matches!(
            self,
            Self::Kill { .. } | Self::Freeze { .. } | Self::Throttle { .. } | Self::Memory { .. }
        )
    }

    /// Whether it works through a cgroup's own files, and so on all that is in the cgroup.
    pub fn holds_cgroups(&self) -> bool {
        self.acts_on_processes() && !matches!(self, Self::Kill { .. })
    }

    /// Whether every client of the server feels it, in the target or not.
    pub fn affects_server(&self) -> bool {
        matches!(self, Self::Restart { .. } | Self::Exhaust)
    }

    /// The port whose listener it hits in place of the target.
    pub fn listener(&self) -> Option<u16> {
        match self {
            Self::Kill { listener, .. } | Self::Freeze { listener } => *listener,
            _ => None,
        }
    }

    /// The user's commands that it runs.
    pub fn commands(&self) -> Vec<&Argv> {
        match self {
            Self::Restart { run } => run.iter().collect(),
            Self::Command { run, undo } => std::iter::once(run).chain(undo).collect(),
            _ => Vec::new(),
        }
    }

    /// Whether its victims stand still until it lifts.
    pub fn halts(&self) -> bool {
        match self {
            Self::Freeze { .. } => true,
            Self::Kill { signal, .. } => signal.stops(),
            _ => false,
        }
    }

    /// Whether it sends a signal that is not taken back.
    pub fn kills(&self) -> bool {
        matches!(self, Self::Kill { .. }) && !self.halts()
    }

    /// Whether a firing goes on until it is lifted. The others are done once and for all.
    pub fn lasts(&self) -> bool {
        match self {
            Self::Terminate | Self::Restart { .. } | Self::Command { undo: None, .. } => false,
            kind => !kind.kills() && !kind.ends_connections(),
        }
    }
}
