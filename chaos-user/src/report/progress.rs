//! Tells of a run as it goes: plain lines, and on a terminal a live one below them.

use std::collections::BTreeMap;
use std::io::IsTerminal;

use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;

use super::{Stderr, printable, say};
use crate::experiment::{DATABASE, Fault, Plan};
use crate::history::{Event, HitCommit, Record, clock, counted};

/// More than this between two flushes are only counted.
const MOST_LINES_A_FLUSH: usize = 12;

pub struct ProgressPrinter {
    faults: Vec<Fault>,
    /// A run whose faults are all on other services says nothing of the database's port.
    hits_database: bool,
    live: Option<ProgressBar>,
    /// Put before each line when the command's own output shares the stream.
    prefix: &'static str,
    /// By fault and what it hit: since when, how many, and the last one's agent and statement.
    unsaid_hits: BTreeMap<(usize, &'static str), (f64, u64, String)>,
    hits: u64,
    lines: usize,
}

impl ProgressPrinter {
    /// `shares_terminal` when a command or the JSON stream writes there too.
    pub fn new(plan: &Plan, shares_terminal: bool) -> Self {
        let is_live = !shares_terminal
            && std::io::stderr().is_terminal()
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        let style =
            ProgressStyle::with_template("{spinner} {wide_msg}").expect("the template is valid");
        Self {
            faults: plan.faults.clone(),
            hits_database: plan.services.is_empty()
                || plan.faults.iter().any(|it| it.service == DATABASE),
            live: is_live.then(|| {
                ProgressBar::with_draw_target(None, Stderr::draw_target()).with_style(style)
            }),
            prefix: if shares_terminal { "pgchaos: " } else { "" },
            unsaid_hits: BTreeMap::new(),
            hits: 0,
            lines: 0,
        }
    }

    pub fn take(&mut self, record: &Record) {
        let is_routine = matches!(
            record.event,
            Event::AgentExited { .. } | Event::VictimEnded { .. } | Event::VictimReturned { .. }
        );
        let line = match &record.event {
            Event::Hit {
                fault,
                agent,
                statement,
                commit,
                outside,
                pids,
                ..
            } => {
                self.hits += 1;
                let noun = match (outside, pids.is_empty()) {
                    (true, _) => "time",
                    (_, false) => "agent",
                    _ if self.faults[*fault].kind.raises() => "statement",
                    (_, true) => "connection",
                };
                let none_yet = (record.at, 0, String::new());
                let (_, count, last) = self.unsaid_hits.entry((*fault, noun)).or_insert(none_yet);
                *count += 1;
                *last = statement.as_ref().map_or(agent.clone(), |statement| {
                    let step = HitCommit::step(*commit, &format!("`{statement}`"));
                    format!("{agent}, at {step}")
                });
                return;
            }
            Event::Started { plan, seed, .. } => format!("{}, seed {seed}", plan.name),
            Event::ServerStarted { port, .. } => {
                format!("a disposable Postgres listens on port {port}")
            }
            Event::Attached { port, cgroups, .. } => {
                let what = match self.hits_database {
                    true => format!("port {port}"),
                    false => "connections".into(),
                };
                match &cgroups[..] {
                    [] => return,
                    [cgroup] => format!("watching {what} in the cgroup {cgroup}"),
                    _ => format!("watching {what} in {} cgroups", cgroups.len()),
                }
            }
            Event::ServiceCovered {
                service,
                port,
                addresses,
            } => match addresses.iter().join(", ").as_str() {
                "" => format!("covering {service}: port {port} of any host"),
                hosts => format!("covering {service}: port {port} of {hosts}"),
            },
            Event::FaultStarted { fault } => format!("armed: {}", self.faults[*fault]),
            Event::AgentExited {
                agent,
                code,
                stopped: false,
                killed: false,
                ..
            } => match code {
                Some(0) => return,
                Some(code) => format!("{agent} exited with status {code}"),
                None => format!("{agent} exited"),
            },
            Event::CommitsLost { count, .. } => {
                format!("the new primary lacks {}", counted(*count, "commit"))
            }
            Event::VictimEnded { victim, .. } => format!("{victim} is down"),
            Event::VictimReturned {
                victim, took_ms, ..
            } => format!("{victim} came back after {:.2} s", took_ms / 1e3),
            Event::SwarmHealth { healthy: true, .. } => "the health check passes".into(),
            Event::SwarmHealth { detail, .. } => format!("the health check fails: {detail}"),
            Event::Aborted { reason } => format!("aborting: {reason}"),
            Event::Interrupted { signal } => format!("{signal}: rolling back"),
            Event::MakingReferences => {
                "running the agents three times without faults, to compare with".into()
            }
            Event::References { course } => course.describe(),
            Event::RunningAgain => "running the script once more, without faults".into(),
            Event::RolledBack { .. } => "rolled back: no fault is active".into(),
            Event::Note { text } => format!("note: {text}"),
            Event::Failure { text } => format!("error: {text}"),
            _ => return,
        };
        self.lines += 1;
        if !is_routine || self.lines <= MOST_LINES_A_FLUSH {
            self.say_hits();
            self.say(record.at, &line);
        }
    }

    /// Called a few times a second, so that a storm of hits makes few lines.
    pub fn flush(&mut self, status: impl FnOnce() -> String) {
        self.say_hits();
        self.lines = 0;
        if let Some(live) = &self.live {
            live.set_message(format!("{} · {}", status(), counted(self.hits, "hit")));
            live.tick();
        }
    }

    pub fn finish(&mut self) {
        self.say_hits();
        if let Some(live) = self.live.take() {
            live.finish_and_clear();
        }
    }

    fn say_hits(&mut self) {
        for ((fault, noun), (at, count, last)) in std::mem::take(&mut self.unsaid_hits) {
            let whom = match count {
                1 => last,
                _ => counted(count, noun),
            };
            let (kind, service) = (
                self.faults[fault].kind.name(),
                self.faults[fault].on_service(),
            );
            self.say(at, &format!("{kind}{service} hit {whom}"));
        }
    }

    fn say(&self, at: f64, line: &str) {
        let time = console::style(clock(at)).dim().for_stderr();
        let line = format!("{}{time}  {}", self.prefix, printable(line));
        match &self.live {
            Some(live) => live.suspend(|| say(line)),
            None => say(line),
        }
    }
}
