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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The name of the fault whose first firing arms this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
    /// The name of one of the plan's services, or [`super::DATABASE`].
    #[serde(default = "database")]
    pub service: String,
    /// Counted from the baseline's end, or from the first firing of `after`.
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

    /// Whether the connection that trips it waits while user space acts on the server.
    pub fn pauses(&self) -> bool {
        self.kind.server_act().is_some() && self.trigger.when != When::Now
    }

    /// Whether it is armed as the baseline ends.
    pub fn is_due_at_once(&self) -> bool {
        self.at.is_zero() && self.after.is_none()
    }

    pub fn follows(&self, other: &Self) -> bool {
        self.after.is_some() && self.after == other.name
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
    /// Lets so many bytes of a request through first; with a matcher, of the data of that COPY.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after_request_bytes: Option<u64>,
    #[serde(
        default,
        with = "humantime_serde",
        skip_serializing_if = "Option::is_none"
    )]
    pub idle_for: Option<Duration>,
    /// These two are HTTP's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

impl Trigger {
    /// Whether it lands within a request or a reply, and not at one's start.
    pub fn counts_bytes(&self) -> bool {
        self.after_bytes.is_some() || self.after_request_bytes.is_some()
    }

    /// Whether the agent must not get the reply to the request that trips it.
    pub fn withholds_reply(&self) -> bool {
        use When::{AfterCommit, AfterStatement, InFlight, Reply};
        self.after_bytes.is_some()
            || self.after_request_bytes.is_none()
                && matches!(self.when, InFlight | AfterStatement | AfterCommit | Reply)
    }

    /// Such as `POST /pay`, with `*` for whichever is not given.
    pub fn request_line(&self) -> Option<String> {
        let [method, path] = [&self.method, &self.path].map(|it| it.as_deref().unwrap_or("*"));
        (self.method.is_some() || self.path.is_some()).then(|| format!("{method} {path}"))
    }
}

words! {
    #[derive(Default)]
    pub enum When {
        #[default] Now = "now",
        Request = "request",
        Reply = "reply",
        Connect = "connect",
        Login = "login",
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
    pub fn text(&self) -> &str {
        let (Self::Sql(text) | Self::Statement(text)) = self;
        text
    }

    pub fn pattern(&self) -> Pattern<'_> {
        match self {
            Self::Sql(sql) => Pattern::Sql(sql),
            Self::Statement(statement) => Pattern::Statement(statement),
        }
    }
}
