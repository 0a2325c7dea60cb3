//! What a run will do, once the file and the flags are checked and merged.
//!
//! The history's first line holds the plan, so its serialised form is a stored format.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::service::{DATABASE, ServiceId};
use super::words::words;
use super::{Compare, Dsn, Events, Expect, Fault, Load, Queue, Selection, Selector, Service};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    pub hypothesis: Option<String>,
    /// How long faults may run.
    #[serde(with = "humantime_serde")]
    pub duration: Duration,
    #[serde(with = "humantime_serde")]
    pub baseline: Duration,
    #[serde(with = "humantime_serde")]
    pub settle: Duration,
    pub seed: u64,
    /// Where the file's commands run, and what its paths were relative to.
    pub folder: PathBuf,
    pub postgres: Postgres,
    #[serde(default)]
    pub services: Vec<Service>,
    pub target: Target,
    pub faults: Vec<Fault>,
    pub health: Option<Health>,
    pub abort: Option<Abort>,
    /// The user's own step of the rollback.
    pub rollback: Option<Argv>,
    pub queue: Option<Queue>,
    #[serde(default)]
    pub events: Events,
    pub expect: Expect,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub load: Option<Load>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compare: Option<Compare>,
    #[serde(skip)]
    pub explore: Selection,
    /// Statements reach the history as they were sent.
    #[serde(default)]
    pub show_literals: bool,
    /// The faults' time ends once each has fired all its `times`.
    #[serde(default)]
    pub end_early: bool,
    /// The history gets the agents' statements, for `explore`.
    #[serde(default)]
    pub transcribes: bool,
    /// For a cell of `explore`: the way from its folder to the map's page.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub map_page: Option<String>,
    pub allow: Allow,
    #[serde(default)]
    pub probes: Probes,
}

impl Plan {
    pub fn service_id(&self, name: &str) -> ServiceId {
        let place = self.services.iter().position(|it| it.name == name);
        place.map_or(chaos_ebpf::DATABASE, |place| place as ServiceId + 1)
    }

    /// `None` for the database.
    pub fn service(&self, id: ServiceId) -> Option<&Service> {
        self.services.get(usize::from(id).checked_sub(1)?)
    }

    pub fn service_name(&self, id: ServiceId) -> &str {
        self.service(id).map_or(DATABASE, |service| &service.name)
    }

    /// Whether the run waits for its work to end, or to come to rest, before it judges.
    pub fn awaits_rest(&self) -> bool {
        let has_data =
            self.postgres.server == Server::Disposable || self.postgres.server.dsn().is_some();
        let is_test = self.target.selector.test().is_some();
        self.compare.is_some() || self.expect.command.is_some() && has_data && !is_test
    }

    /// Whether this is one of the runs without faults that others are compared with.
    pub fn is_reference(&self) -> bool {
        self.compare.is_some() && self.faults.is_empty()
    }

    /// Whether the agents' Python and Node load the hooks that tell of lines and tests.
    pub fn has_hooks(&self) -> bool {
        self.compare.as_ref().is_some_and(|it| !it.lacks_hooks)
            || self.target.selector.test().is_some()
    }

    pub fn ignored(&self) -> &[String] {
        self.compare.as_ref().map_or(&[], |it| &it.ignore)
    }

    /// Gives `restart` its default for this kind of work. A reference must succeed without it.
    pub fn suit_to(&mut self, is_worker: bool) {
        let restarts = self.compare.as_ref().is_some_and(|it| it.restarts_workers);
        if restarts
            && is_worker
            && !self.is_reference()
            && let Selector::Command(started) = &mut self.target.selector
        {
            (started.restart, started.only_on_failure) = (true, true);
        }
    }
}

/// Where the plaintext of a TLS connection is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Probes {
    /// In the server if it is on this host, else in the agent
    #[default]
    Auto,
    /// In the agent's TLS library only, as for a remote server
    Agent,
}

/// A program and its arguments. Never empty, and never given to a shell.
pub type Argv = Vec<String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Postgres {
    pub server: Server,
    pub setup: Option<Setup>,
    /// The database is a trial's copy, on another run's disposable server.
    #[serde(skip)]
    pub is_a_copy: bool,
}

impl Postgres {
    /// Whether what is changed on the server goes with it anyway.
    pub fn is_thrown_away(&self) -> bool {
        self.is_a_copy || self.server == Server::Disposable
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[expect(clippy::large_enum_variant, reason = "a run has one")]
pub enum Server {
    /// pgchaos starts one on a free port.
    Disposable,
    /// The agents reach it on `port`. Without a `dsn`, the checks that need SQL are skipped.
    Existing { port: u16, dsn: Option<Dsn> },
}

impl Server {
    pub fn dsn(&self) -> Option<&Dsn> {
        match self {
            Self::Disposable => None,
            Self::Existing { dsn, .. } => dsn.as_ref(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Setup {
    /// The text itself, read when the plan was made.
    Sql(String),
    Command(Argv),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub selector: Selector,
    pub share: Amount,
}

/// Agents that pgchaos starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Started {
    pub argv: Argv,
    /// The file's folder, or the current one for a command given after `--`.
    pub folder: PathBuf,
    pub count: u32,
    pub restart: bool,
    /// With `restart`: an agent that exits with success stays gone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_on_failure: bool,
    /// The one test of the command's pytest suite to run, by its node id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
}

/// A number of agents, as a count or as a part of them all.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Amount {
    Percent(f64),
    Count(u32),
}

/// The user's own test of the whole swarm, in place of watching each agent's traffic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Health {
    pub probe: HealthCheck,
    #[serde(with = "humantime_serde")]
    pub interval: Duration,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HealthCheck {
    /// Healthy when it exits 0.
    Command(Argv),
    /// Healthy when a GET answers 2xx.
    Http(String),
    /// Healthy when it gives a row whose first value is not false, 0 or null.
    Sql(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Abort {
    pub condition: Condition,
    #[serde(with = "humantime_serde")]
    pub window: Duration,
}

/// For example `healthy_agents < 50%`, which is also what `Display` gives.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    pub counted: Counted,
    pub comparison: Comparison,
    pub limit: Amount,
}

words! {
    pub enum Counted { HealthyAgents = "healthy_agents", UnhealthyAgents = "unhealthy_agents" }
}

words! {
    pub enum Comparison { Below = "<", AtMost = "<=", Above = ">", AtLeast = ">=" }
}

/// The limits on the blast radius that the user lifted, each with a flag of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allow {
    pub root_cgroup: bool,
    pub pid_1: bool,
    pub pgchaos: bool,
    pub ssh_port: bool,
    pub long_duration: bool,
}
