//! Watches whether what was signalled ends, and whether it comes back.

use std::cell::LazyCell;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::Result;

use super::victims::Victim;
use crate::experiment::Signal;
use crate::history::Event;
use crate::kernel::now;
use crate::run::faults::Context;
use crate::run::log::Log;
use crate::target::{AgentId, Fingerprint, Process, listeners_on};

/// The pause between looks is this part of the time since the signal, within these bounds.
const PRECISION: u32 = 20;
const PAUSE: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(500));

#[derive(Default)]
pub struct RestartWatch {
    victims: Vec<Signalled>,
    next_look: Duration,
}

struct Signalled {
    fault: usize,
    name: String,
    agent: Option<AgentId>,
    signal: Signal,
    since: Duration,
    /// The oldest of its processes, which stands for them all.
    oldest: Process,
    fingerprint: Fingerprint,
    /// The processes that have taken another victim's place.
    taken: Vec<u32>,
    has_ended: bool,
}

impl RestartWatch {
    pub(super) fn begin(&mut self, cx: &mut Context, fault: usize, victim: &Victim) {
        let Some(signal) = cx.plan.faults[fault].kind.signal() else {
            return;
        };
        let oldest = victim.processes[0].0.clone();
        // One that outlived an earlier signal needs no second watch.
        self.victims
            .retain(|earlier| earlier.has_ended || earlier.oldest.pid != oldest.pid);
        self.next_look = now();
        self.victims.push(Signalled {
            fault,
            name: victim.name.clone(),
            agent: victim.agent,
            signal,
            since: now(),
            fingerprint: victim.fingerprint.clone(),
            oldest,
            taken: Vec::new(),
            has_ended: false,
        });
        if let Some(agent) = victim.agent.filter(|_| signal == Signal::KILL) {
            cx.agents.mark_unhealthy(agent, cx.log);
        }
    }

    pub fn next_due(&self) -> Option<Duration> {
        (!self.victims.is_empty()).then_some(self.next_look)
    }

    /// Whether a victim may still come back. `agents_return` unless nothing restarts those.
    pub fn awaits_a_return(&self, agents_return: bool) -> bool {
        self.victims.iter().any(|it| {
            (it.has_ended || it.signal.asks_to_exit())
                && (agents_return || it.agent.is_none() || !it.has_ended)
        })
    }

    /// Whether a `kill` explains this exit. The status is known only of a started agent.
    pub fn was_killed(&mut self, id: AgentId, status: Option<ExitStatus>, log: &mut Log) -> bool {
        let explains = |signal @ Signal(number): Signal| {
            // A shell passes the signal on as 128 more.
            let died_of_it =
                |it: ExitStatus| it.signal() == Some(number) || it.code() == Some(128 + number);
            signal.asks_to_exit() || status.is_none_or(died_of_it)
        };
        self.note_ends(log);
        (self.victims.iter()).any(|it| it.agent == Some(id) && explains(it.signal))
    }

    /// Whether any has ended, and not come back.
    pub fn note_ends(&mut self, log: &mut Log) -> bool {
        for it in &mut self.victims {
            if !it.has_ended && !it.oldest.is_running() {
                it.has_ended = true;
                let (fault, victim) = (it.fault, it.name.clone());
                log.record(Event::VictimEnded { fault, victim });
            }
        }
        self.victims.iter().any(|it| it.has_ended)
    }

    /// An agent has come back, or a newcomer has taken its place.
    pub fn note_return(&mut self, cx: &mut Context, old: AgentId, new: AgentId, pid: Option<u32>) {
        let is_back = |it: &mut Signalled| it.agent == Some(old) && it.has_ended;
        for victim in self.victims.extract_if(.., is_back).collect::<Vec<_>>() {
            self.record_return(cx, victim, Some(new), pid);
        }
    }

    /// For the successors that no scan of the target finds. `began` is when this look began.
    pub fn look_for_returns(&mut self, cx: &mut Context, began: Duration) -> Result<()> {
        let (all, mut index, mut awaits_scan) = (LazyCell::new(Process::all), 0, false);
        while let Some(victim) = self.victims.get(index) {
            let target = &mut cx.agents.target;
            let fits = |it: &&Process| {
                !victim.taken.contains(&it.pid) && victim.fingerprint.fits(it, &target.hierarchy)
            };
            let successor = match cx.plan.faults[victim.fault].kind.listener() {
                _ if !victim.has_ended => None,
                Some(port) => {
                    (listeners_on(port)?.into_iter()).find(|it| victim.fingerprint.predates(it))
                }
                None => all.iter().find(fits).cloned(),
            };
            index += 1;
            let Some(successor) = successor else { continue };
            let has_it = |&old: &AgentId| target.agent(old).current_pids().contains(&successor.pid);
            let same = victim.agent.filter(has_it);
            let returned = same.or(victim.agent.and(target.agent_of(successor.pid)));
            // A target of PIDs has to be told of it, and its connections found, first.
            if returned.is_none() && victim.agent.is_some() && target.watch(&successor) {
                awaits_scan = true;
                break;
            }
            index -= 1;
            let victim = self.victims.remove(index);
            self.record_return(cx, victim, returned, Some(successor.pid));
        }
        let latest = self.victims.last().map_or(began, |it| it.since);
        let pause = ((now() - latest) / PRECISION).clamp(PAUSE.0, PAUSE.1);
        let pause = pause.max((now() - began) * 4);
        self.next_look = now() + if awaits_scan { Duration::ZERO } else { pause };
        Ok(())
    }

    fn record_return(
        &mut self,
        cx: &mut Context,
        victim: Signalled,
        returned: Option<AgentId>,
        pid: Option<u32>,
    ) {
        self.victims
            .iter_mut()
            .for_each(|other| other.taken.extend(pid));
        let recorded = cx.log.run_state.agents.get(&victim.name);
        let needs_no_answer = recorded.is_some_and(|agent| agent.connections.is_empty());
        cx.log.record(Event::VictimReturned {
            fault: victim.fault,
            victim: victim.name,
            pid,
            took_ms: (now() - victim.since).as_secs_f64() * 1e3,
        });
        // One that a scan found may have logged in before it was looked at.
        let is_logged_in = |agent| {
            !cx.plan.target.selector.is_started()
                && (cx.injector.snapshot_connections().iter())
                    .any(|it| it.agent == agent && it.was_adopted)
        };
        if let Some(agent) = returned.filter(|&agent| needs_no_answer || is_logged_in(agent)) {
            cx.agents.mark_healthy(agent, true, cx.log);
        }
    }
}
