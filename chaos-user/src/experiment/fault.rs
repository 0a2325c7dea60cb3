//! One fault of a plan: what it does, when it is armed, and what trips it.

use std::time::Duration;

use chaos_ebpf::wire::Pattern;
use serde::{Deserialize, Serialize};

use super::{Argv, MemoryLimit, Signal, database, on_service};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    #[serde(flatten)]
    pub kind: Kind,
    /// The name of one of the plan's services, or [`super::DATABASE`].
    #[serde(default = "database")]
    pub service: String,
    /// Counted from the baseline's end.
    #[serde(with = "humantime_serde")]
    pub at: Duration,
    /// The file's `for`. `at + lasts` is within the plan's duration.
    #[serde(rename = "for", with = "humantime_serde")]
    pub lasts: Duration,
    #[serde(with = "humantime_serde")]
    pub every: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub hold: Option<Duration>,
    pub times: Option<u32>,
    pub skip: u32,
    /// From 0 to 1.
    pub probability: f64,
    pub connections: Connections,
    #[serde(flatten)]
    pub trigger: Trigger,
}

impl Fault {
    pub fn on_service(&self) -> String {
        on_service(&self.service)
    }

    /// Whether a fault without a trigger takes connections as they come, so that `times` and `skip`
    /// count those and not sweeps or pulses.
    pub fn counts_connections(&self) -> bool {
        let meets_each = match &self.kind {
            Kind::Refuse => self.hold.is_none(),
            kind => kind.ends_connections() && self.connections == Connections::New,
        };
        meets_each && self.every.is_none()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Kind {
    Reset,
    Close,
    Refuse,
    Blackhole {
        direction: Direction,
    },
    Stall,
    Orphan,
    Vanish,
    Latency {
        #[serde(with = "humantime_serde")]
        delay: Duration,
        #[serde(with = "humantime_serde")]
        jitter: Duration,
    },
    Bandwidth {
        bytes_per_second: u64,
    },
    Loss {
        percent: f64,
        direction: Direction,
    },
    Error {
        #[serde(flatten)]
        code: ErrorCode,
        message: String,
    },
    Corrupt,
    Kill {
        signal: Signal,
        listener: Option<u16>,
    },
    Freeze {
        listener: Option<u16>,
    },
    Throttle {
        /// In percent of one processor.
        cpu: f64,
    },
    Memory {
        limit: MemoryLimit,
    },
    Terminate,
    Restart {
        /// `None` for the disposable server.
        run: Option<Argv>,
    },
    Exhaust,
    Command {
        run: Argv,
        undo: Option<Argv>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorCode {
    Sqlstate(String),
    /// HTTP's.
    Status(u16),
}

impl Kind {
    /// As the file spells it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Reset => "reset",
            Self::Close => "close",
            Self::Refuse => "refuse",
            Self::Blackhole { .. } => "blackhole",
            Self::Stall => "stall",
            Self::Orphan => "orphan",
            Self::Vanish => "vanish",
            Self::Latency { .. } => "latency",
            Self::Bandwidth { .. } => "bandwidth",
            Self::Loss { .. } => "loss",
            Self::Error { .. } => "error",
            Self::Corrupt => "corrupt",
            Self::Kill { .. } => "kill",
            Self::Freeze { .. } => "freeze",
            Self::Throttle { .. } => "throttle",
            Self::Memory { .. } => "memory",
            Self::Terminate => "terminate",
            Self::Restart { .. } => "restart",
            Self::Exhaust => "exhaust",
            Self::Command { .. } => "command",
        }
    }

    pub fn is_http_error(&self) -> bool {
        matches!(
            self,
            Self::Error {
                code: ErrorCode::Status(_),
                ..
            }
        )
    }

    /// Whether both ends of a hit connection learn of its end at once.
    pub fn is_over_at_once(&self) -> bool {
        matches!(
            self,
            Self::Reset | Self::Close | Self::Error { .. } | Self::Terminate
        ) || self.kills()
    }

    /// Whether a hit connection is gone for good. The other kinds last for a time, then lift.
    pub fn ends_connections(&self) -> bool {
        matches!(
            self,
            Self::Reset | Self::Close | Self::Orphan | Self::Vanish | Self::Error { .. }
        )
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    #[default]
    Both,
    Request,
    Reply,
}

impl Direction {
    /// As the file spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Both => "both",
            Self::Request => "request",
            Self::Reply => "reply",
        }
    }
}

/// Which connections a fault takes, by whether they were open when it was armed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Connections {
    #[default]
    All,
    Existing,
    New,
}

impl Connections {
    /// As the file spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::All => "all",
            Self::Existing => "existing",
            Self::New => "new",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trigger {
    pub when: When,
    pub matcher: Option<Matcher>,
    pub min_rows: Option<u64>,
    /// Lets so many bytes of the reply through first.
    pub after_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum When {
    #[default]
    Now,
    Request,
    Connect,
    Cancel,
    Idle,
    BeforeStatement,
    InFlight,
    AfterStatement,
    InTransaction,
    BeforeCommit,
    AfterCommit,
}

impl When {
    pub const ALL: [Self; 11] = [
        Self::Now,
        Self::Request,
        Self::Connect,
        Self::Cancel,
        Self::Idle,
        Self::BeforeStatement,
        Self::InFlight,
        Self::AfterStatement,
        Self::InTransaction,
        Self::BeforeCommit,
        Self::AfterCommit,
    ];

    /// As the file spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Now => "now",
            Self::Request => "request",
            Self::Connect => "connect",
            Self::Cancel => "cancel",
            Self::Idle => "idle",
            Self::BeforeStatement => "before-statement",
            Self::InFlight => "in-flight",
            Self::AfterStatement => "after-statement",
            Self::InTransaction => "in-transaction",
            Self::BeforeCommit => "before-commit",
            Self::AfterCommit => "after-commit",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Matcher {
    /// A substring, blind to case and to runs of white space.
    Sql(String),
    /// A whole statement, literals aside.
    Statement(String),
}

impl Matcher {
    pub fn pattern(&self) -> Pattern<'_> {
        match self {
            Self::Sql(sql) => Pattern::Sql(sql),
            Self::Statement(statement) => Pattern::Statement(statement),
        }
    }
}
