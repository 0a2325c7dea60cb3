//! Watches whether what was signalled ends, and whether it comes back.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::Result;

use super::Acts;
use super::victims::Victim;
use crate::experiment::{Kind, Signal};
use crate::history::Event;
use crate::kernel::now;
use crate::run::session::Session;
use crate::target::{AgentId, Likeness, Process, listeners_on};

/// The pause between looks is this part of the time since the signal, within these bounds.
const PRECISION: u32 = 20;
const PAUSE: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(500));

pub struct Vigil {
    fault: usize,
    name: String,
    agent: Option<AgentId>,
    signal: Signal,
    since: Duration,
    /// The oldest of its processes, which stands for them all.
    head: Process,
    likeness: Likeness,
    /// The processes that have taken another victim's place.
    rivals: Vec<u32>,
    has_ended: bool,
}

impl Acts<'_> {
    /// Whether a victim may still come back. `agents_return` unless nothing restarts those.
    pub fn await_a_return(&self, agents_return: bool) -> bool {
        self.vigils.iter().any(|vigil| {
            (vigil.has_ended || vigil.signal.asks_to_exit())
                && (agents_return || vigil.agent.is_none() || !vigil.has_ended)
        })
    }
}

impl Session<'_> {
    pub(super) fn begin_vigil(&mut self, fault: usize, victim: &Victim) {
        let Kind::Kill { signal, .. } = self.plan.faults[fault].kind else {
            return;
        };
        let head = victim.processes[0].0.clone();
        // One that outlived an earlier signal needs no second watch.
        self.acts
            .vigils
            .retain(|earlier| earlier.has_ended || earlier.head.pid != head.pid);
        self.acts.next_look = now();
        self.acts.vigils.push(Vigil {
            fault,
            name: victim.name.clone(),
            agent: victim.agent,
            signal,
            since: now(),
            likeness: victim.likeness.clone(),
            head,
            rivals: Vec::new(),
            has_ended: false,
        });
        if let Some(agent) = victim.agent.filter(|_| signal == Signal::KILL) {
            self.fell(agent);
        }
    }

    /// Whether a `kill` explains this exit. The status is known only of a started agent.
    pub fn was_killed(&mut self, agent: AgentId, status: Option<ExitStatus>) -> bool {
        let explains = |vigil: &Vigil| {
            let Signal(number) = vigil.signal;
            // A shell passes the signal on as 128 more.
            let died_of_it = |status: ExitStatus| {
                status.signal() == Some(number) || status.code() == Some(128 + number)
            };
            vigil.signal.asks_to_exit() || status.is_none_or(died_of_it)
        };
        self.note_ends();
        let mut vigils = self.acts.vigils.iter();
        vigils.any(|vigil| vigil.agent == Some(agent) && explains(vigil))
    }

    /// An agent has come back, or a newcomer has taken its place.
    pub fn note_return(&mut self, old: AgentId, new: AgentId, pid: Option<u32>) {
        let is_over = |vigil: &mut Vigil| vigil.agent == Some(old) && vigil.has_ended;
        for vigil in self.acts.vigils.extract_if(.., is_over).collect::<Vec<_>>() {
            self.end_vigil(vigil, Some(new), pid);
        }
    }

    pub(super) fn keep_vigils(&mut self) -> Result<()> {
        if self.acts.vigils.is_empty() || now() < self.acts.next_look {
            return Ok(());
        }
        let began = now();
        self.look_at_victims()?;
        let latest = self.acts.vigils.last().map_or(began, |vigil| vigil.since);
        let pause = ((now() - latest) / PRECISION).clamp(PAUSE.0, PAUSE.1);
        self.acts.next_look = now() + pause.max((now() - began) * 4);
        Ok(())
    }

    pub fn look_at_victims(&mut self) -> Result<()> {
        self.note_ends();
        match self.acts.vigils.iter().any(|vigil| vigil.has_ended) {
            true => self.look_for_returns(),
            false => Ok(()),
        }
    }

    fn note_ends(&mut self) {
        for vigil in &mut self.acts.vigils {
            if !vigil.has_ended && !vigil.head.is_running() {
                vigil.has_ended = true;
                let (fault, victim) = (vigil.fault, vigil.name.clone());
                self.log.record(Event::VictimEnded { fault, victim });
            }
        }
    }

    fn look_for_returns(&mut self) -> Result<()> {
        // What the roster can tell comes first.
        if self.swarm.is_none() {
            self.take_census()?;
        }
        let mut all = None;
        let mut index = 0;
        while let Some(vigil) = self.acts.vigils.get(index) {
            let successor = match self.plan.faults[vigil.fault].kind.listener() {
                _ if !vigil.has_ended => None,
                Some(port) => listeners_on(port)?
                    .into_iter()
                    .find(|it| vigil.likeness.predates(it)),
                None => all
                    .get_or_insert_with(Process::all)
                    .iter()
                    .find(|it| {
                        !vigil.rivals.contains(&it.pid)
                            && vigil.likeness.fits(it, &self.roster.hierarchy)
                    })
                    .cloned(),
            };
            let Some(successor) = successor else {
                index += 1;
                continue;
            };
            let vigil = self.acts.vigils.remove(index);
            let heir = vigil
                .agent
                .map(|old| self.heir(old, &successor))
                .transpose()?;
            self.end_vigil(vigil, heir.flatten(), Some(successor.pid));
        }
        Ok(())
    }

    /// The agent that `successor` is part of. A target of PIDs has to be told of it.
    fn heir(&mut self, old: AgentId, successor: &Process) -> Result<Option<AgentId>> {
        if self
            .roster
            .agent(old)
            .current_pids()
            .contains(&successor.pid)
        {
            return Ok(Some(old));
        }
        if self.roster.watch(successor) {
            self.take_census()?;
        }
        Ok(self.roster.agent_of(successor.pid))
    }

    fn end_vigil(&mut self, vigil: Vigil, heir: Option<AgentId>, pid: Option<u32>) {
        self.acts
            .vigils
            .iter_mut()
            .for_each(|other| other.rivals.extend(pid));
        let told = self.log.story.agents.get(&vigil.name);
        let needs_no_answer = told.is_some_and(|agent| agent.connections.is_empty());
        self.log.record(Event::VictimReturned {
            fault: vigil.fault,
            victim: vigil.name,
            pid,
            took_ms: (now() - vigil.since).as_secs_f64() * 1e3,
        });
        // One that a census found may have logged in before it was looked at.
        let is_in = |agent| {
            self.swarm.is_none()
                && self
                    .injector
                    .glimpse()
                    .iter()
                    .any(|it| it.agent == agent && it.was_adopted)
        };
        if let Some(agent) = heir.filter(|&agent| needs_no_answer || is_in(agent)) {
            self.revive(agent, true);
        }
    }
}
