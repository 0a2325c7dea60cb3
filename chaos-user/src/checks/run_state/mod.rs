//! A history, folded as it streams into what the checks ask about.

mod agent;
mod backends;
mod connection;
mod data;
mod fold;
mod hits;
mod pace;
mod tasks;
mod victims;
mod view;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

pub use agent::{AgentState, Exit, Outage, Recovery};
pub use backends::{Backends, Holding};
pub use connection::{Connection, ServerAddress};
pub use data::DataChanges;
pub use hits::{Hit, HitDetails};
pub use tasks::{Task, Tasks};
pub use victims::Victim;
pub use view::{Prepared, View};

use super::coverage::UsedServers;
use crate::experiment::Plan;
use crate::history::{
    Answered, Calls, Course, Event, ExpectedAnswers, ExpectedCalls, LastLines, LoadRun, Phase,
    Record, Repeated, Suite,
};

pub struct RunState {
    pub plan: Plan,
    pub id: String,
    pub is_injection: bool,
    pub revision: u32,
    pub kernel: String,
    pub started: String,
    pub port: Option<u16>,
    pub faults: Vec<FaultState>,
    pub hits: Vec<HitDetails>,
    pub agents: BTreeMap<String, AgentState>,
    /// The agent behind each PID and each `agent_id`.
    aliases: HashMap<String, String>,
    pub health_failures: Vec<Failing>,
    /// The latest answer of `[health]`.
    pub health_passes: Option<bool>,
    /// The same, if one came after the rollback.
    pub health_after_rollback: Option<bool>,
    pub tasks: Tasks,
    pub calls: Calls,
    pub expected_calls: Option<ExpectedCalls>,
    /// `None` unless the command has run pytest.
    pub suite: Option<Suite>,
    pub load: LoadRun,
    pub expected_answers: Option<ExpectedAnswers>,
    /// Worked out when a check first asks, and again after the next record.
    pub(super) used_servers: OnceCell<UsedServers>,
    pub backends: Backends,
    /// An agent, and the Postgres that it used in place of the disposable one.
    pub other_database: Option<(String, String)>,
    pub executions: BTreeMap<Phase, Executions>,
    /// How many writes the agents reported, and those that the database lacks.
    pub looked_up_writes: Option<(u64, Vec<String>)>,
    pub output: Option<Output>,
    pub invariants: Vec<Invariant>,
    pub comparison: Option<crate::history::Comparison>,
    pub log_matches: Vec<LogMatch>,
    pub armed: Option<f64>,
    pub rolled_back: Option<f64>,
    pub settled: Option<f64>,
    /// What the references showed of the work.
    pub course: Option<Course>,
    pub data: DataChanges,
    /// Why the work's end was not seen.
    pub unfinished: Option<String>,
    /// By agent.
    pub last_output: HashMap<String, LastLines>,
    /// What came of `[expect] command`.
    pub checked: Option<Result<(), String>>,
    /// When a script's second run began.
    pub ran_again: Option<f64>,
    pub stopping_agents: Option<f64>,
    pub aborted: Option<String>,
    pub interrupted: Option<String>,
    pub notes: Vec<String>,
    pub doubts: Vec<String>,
    pub failures: Vec<String>,
    /// The time of the latest record.
    pub now: f64,
}

#[derive(Clone, Default)]
pub struct FaultState {
    pub started: Option<f64>,
    pub ended: Option<f64>,
    pub firings: BTreeSet<u32>,
    pub hits: u64,
    /// The hits that were on a connection.
    pub connections: u64,
    pub victims: Vec<Victim>,
    /// By a `failover`, once they have been counted.
    pub commits_lost: Option<u64>,
}

/// A time for which `[health]` failed.
pub struct Failing {
    pub from: f64,
    pub until: Option<f64>,
}

pub struct Invariant {
    pub phase: Phase,
    pub sql: String,
    pub rows: u64,
    pub sample: Vec<Vec<Option<String>>>,
    pub passing: u64,
    pub kept_changing: bool,
}

pub struct Executions {
    pub total: u64,
    pub repeated: Vec<Repeated>,
    pub nulls: u64,
    pub column: Option<String>,
}

pub struct Output {
    pub lines: u64,
    pub unmatched: Vec<String>,
}

pub struct LogMatch {
    pub at: f64,
    pub agent: String,
    pub pattern: String,
    pub line: String,
}

impl RunState {
    /// `None` unless this is a history's first record.
    pub fn begin(record: &Record) -> Option<Self> {
        let Event::Started {
            run,
            kernel,
            plan,
            injection,
            revision,
            ..
        } = &record.event
        else {
            return None;
        };
        Some(Self {
            faults: vec![FaultState::default(); plan.faults.len()],
            plan: Plan::clone(plan),
            id: run.clone(),
            is_injection: *injection,
            kernel: kernel.clone(),
            started: record.time.clone(),
            port: None,
            hits: Vec::new(),
            agents: BTreeMap::new(),
            aliases: HashMap::new(),
            health_failures: Vec::new(),
            tasks: Tasks::default(),
            calls: Calls::default(),
            expected_calls: None,
            suite: None,
            load: LoadRun::default(),
            expected_answers: None,
            used_servers: OnceCell::new(),
            backends: Backends::default(),
            executions: BTreeMap::new(),
            looked_up_writes: None,
            revision: *revision,
            health_passes: None,
            health_after_rollback: None,
            other_database: None,
            output: None,
            course: None,
            data: DataChanges::default(),
            unfinished: None,
            last_output: HashMap::new(),
            checked: None,
            ran_again: None,
            stopping_agents: None,
            invariants: Vec::new(),
            comparison: None,
            log_matches: Vec::new(),
            armed: None,
            rolled_back: None,
            settled: None,
            aborted: None,
            interrupted: None,
            notes: Vec::new(),
            doubts: Vec::new(),
            failures: Vec::new(),
            now: record.at,
        })
    }

    /// When the agents were last left to themselves. What follows is pgchaos stopping them.
    pub fn end(&self) -> f64 {
        self.settled.unwrap_or(self.now)
    }

    /// How the work as a whole said that it failed: every agent has ended, and one with a failure.
    pub fn failed_loudly(&self) -> Option<String> {
        let agents = self.agents.iter();
        let ends = agents.map(|(name, agent)| Some((name, agent.gone.and(agent.exits.last())?)));
        let ends: Vec<_> = ends.collect::<Option<_>>()?;
        let (name, exit) = ends.into_iter().find(|(_, exit)| exit.code != Some(0))?;
        Some(format!("{name} {exit}"))
    }

    /// `None` unless a load's answers can be compared.
    pub fn answered(&self) -> Option<Answered> {
        Some(self.expected_answers.as_ref()?.compare(&self.load))
    }

    /// The agents' own names, their PIDs and the ids that they gave themselves.
    pub fn names_of_agents(&self) -> Vec<String> {
        self.agents
            .keys()
            .chain(self.aliases.keys())
            .cloned()
            .collect()
    }

    pub fn has_live_agent(&self) -> bool {
        self.agents.values().any(|agent| agent.gone.is_none())
    }

    /// When the last agent exited. `None` while one is alive.
    pub fn all_gone_at(&self) -> Option<f64> {
        let mut agents = self.agents.values();
        agents.try_fold(0.0, |last, agent| Some(agent.gone?.max(last)))
    }

    pub fn passes_health_check(&self) -> bool {
        match self.revision {
            0 => {
                self.plan.health.is_some()
                    && self.health_failures.iter().all(|it| it.until.is_some())
            }
            _ => self.health_after_rollback == Some(true),
        }
    }

    /// The agent that a queue's owner, an `application_name` or an `agent_id` stands for: its name,
    /// an id that it gave itself, or its PID, alone or as in `host:4711`.
    pub fn agent_called(&self, id: &str) -> Option<&str> {
        let whole = self.agents.get_key_value(id).map(|(name, _)| name);
        let by_part = || {
            let mut parts = id.split([':', '@', '/', ' ', '#']);
            parts.find_map(|part| {
                let named = self.agents.get_key_value(part).map(|(name, _)| name);
                named.or(self.aliases.get(part))
            })
        };
        let found = whole.or(self.aliases.get(id)).or_else(by_part);
        found.map(String::as_str)
    }
}
