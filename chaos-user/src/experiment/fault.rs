//! One fault of a plan: what it does, when it is armed, and what trips it.

use std::time::Duration;

use chaos_ebpf::wire::Pattern;
use serde::{Deserialize, Serialize};

use super::words::words;
use super::{Kind, database, on_service};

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

    /// Whether it is an act that the clock fires, and not a trigger.
    pub fn is_timed_act(&self) -> bool {
        self.kind.is_act() && self.trigger.when == When::Now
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

words! {
    #[derive(Default)]
    pub enum Direction { #[default] Both = "both", Request = "request", Reply = "reply" }
}

words! {
    /// Which connections a fault takes, by whether they were open when it was armed.
    #[derive(Default)]
    pub enum Connections { #[default] All = "all", Existing = "existing", New = "new" }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trigger {
    pub when: When,
    pub matcher: Option<Matcher>,
    pub min_rows: Option<u64>,
    /// Lets so many bytes of the reply through first.
    pub after_bytes: Option<u64>,
}

words! {
    #[derive(Default)]
    pub enum When {
        #[default] Now = "now",
        Request = "request",
        Connect = "connect",
        Cancel = "cancel",
        Idle = "idle",
        BeforeStatement = "before-statement",
        InFlight = "in-flight",
        AfterStatement = "after-statement",
        InTransaction = "in-transaction",
        BeforeCommit = "before-commit",
        AfterCommit = "after-commit",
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
