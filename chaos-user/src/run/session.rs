//! The run's loop. One turn waits for whatever comes next, and deals with it.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc;

use super::log::Log;
use super::swarm::Swarm;
use super::{Mode, Signals, gates};
use crate::experiment::Plan;
use crate::faults::Schedule;
use crate::history::{Event, HealthState};
use crate::kernel::{Activity, Hit, Injector, Notice, now};
use crate::observe::{AbortWindow, Headcount, Vitals};
use crate::sandbox::Sandbox;
use crate::target::{AgentId, Cgroup, Change, Roster};

/// Between renewals of the lease, heartbeats, and looks at the stop file.
const TICK: Duration = Duration::from_millis(250);

/// Looking for newcomers takes at most this part of the time, within these bounds.
const CENSUS_SHARE: u32 = 200;
const CENSUS_INTERVAL: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(1));

pub struct Session<'run> {
    pub plan: &'run Plan,
    pub mode: Mode,
    pub sandbox: &'run Sandbox,
    pub log: &'run mut Log,
    pub signals: &'run mut Signals,
    pub injector: Injector,
    pub roster: Roster,
    pub swarm: Option<Swarm>,
    pub schedule: Schedule,
    pub vitals: Vitals,
    pub probe: Option<mpsc::Receiver<(bool, String)>>,
    pub probe_passes: Option<bool>,
    pub abort: Option<AbortWindow>,
    /// Faults may be live: the lease is renewed, and the abort condition counts.
    pub is_armed: bool,
    /// The faults must end now.
    pub must_stop: bool,
    /// And nothing more is worth waiting for.
    pub must_leave: bool,
    /// What the live line calls this part of the run, and when that ends at the latest.
    pub phase: (&'static str, Option<Duration>),
    pub attaching_took: Duration,
    own_cgroup: Option<Cgroup>,
    next_tick: Duration,
    next_census: Duration,
}

impl<'run> Session<'run> {
    #[expect(clippy::too_many_arguments, reason = "this is where the stages meet")]
    pub fn attach(
        plan: &'run Plan,
        mode: Mode,
        port: u16,
        mut roster: Roster,
        swarm: Option<Swarm>,
        probe: Option<mpsc::Receiver<(bool, String)>>,
        sandbox: &'run Sandbox,
        log: &'run mut Log,
        signals: &'run mut Signals,
    ) -> Result<Self> {
        let began = now();
        let own_cgroup = roster.hierarchy.get(sandbox.cgroup_folder());
        let mut injector =
            Injector::load(plan, port, &roster, Box::new(sandbox.journal().clone()))?;
        roster.refresh()?;
        injector.follow(&mut roster, own_cgroup.as_ref())?;
        let attaching_took = now() - began;
        log.record(Event::Attached {
            port,
            cgroups: injector.attached(),
            took_ms: attaching_took.as_secs_f64() * 1e3,
        });
        let mut session = Self {
            schedule: Schedule::new(&plan.faults),
            abort: plan.abort.clone().map(AbortWindow::new),
            vitals: Vitals::default(),
            probe_passes: None,
            is_armed: false,
            must_stop: false,
            must_leave: false,
            phase: ("starting", None),
            next_tick: now() + TICK,
            next_census: now() + CENSUS_INTERVAL.0,
            plan,
            mode,
            sandbox,
            log,
            signals,
            injector,
            roster,
            swarm,
            probe,
            attaching_took,
            own_cgroup,
        };
        session.catch_up();
        Ok(session)
    }

    /// Returns by `deadline` at the latest. It may be cancelled, as it waits in one place only.
    pub async fn turn(&mut self, deadline: Duration) -> Result<()> {
        self.log.flush();
        let abort_due = self
            .abort
            .as_ref()
            .and_then(AbortWindow::due)
            .filter(|_| self.is_armed && !self.must_stop);
        let swarm_due = self.swarm.as_ref().and_then(Swarm::next_due);
        let census_due = self.swarm.is_none().then_some(self.next_census);
        let wake = [abort_due, swarm_due, census_due]
            .into_iter()
            .flatten()
            .fold(deadline.min(self.next_tick), Duration::min);
        let (swarm, probe) = (&mut self.swarm, &mut self.probe);
        tokio::select! {
            biased;
            signal = self.signals.next() => {
                self.log.record(Event::Interrupted { signal: signal.to_string() });
                (self.must_stop, self.must_leave) = (true, true);
            }
            Some((agent, status)) = async { swarm.as_mut()?.next_exit().await } => self.note_exit(agent, status),
            Some((passes, detail)) = async { probe.as_mut()?.recv().await } => self.note_probe(passes, &detail),
            () = self.injector.wait() => {}
            () = tokio::time::sleep(wake.saturating_sub(now())) => {}
        }
        if now() >= self.next_tick {
            self.tick()?;
        }
        self.catch_up();
        if let Some(swarm) = &mut self.swarm {
            if !self.must_leave
                && let Some((agent, pid)) = swarm.start_one_due(self.sandbox)?
            {
                self.join(agent, pid);
            }
        } else if now() >= self.next_census {
            self.take_census()?;
        }
        self.weigh_abort();
        Ok(())
    }

    /// Deals with what the kernel has reported so far.
    pub fn catch_up(&mut self) {
        self.injector.attend(&mut self.roster);
        let (joined, left): (Vec<_>, Vec<_>) = self
            .roster
            .take_changes()
            .into_iter()
            .partition(|change| matches!(change, Change::Joined(_)));
        // Started agents join when they start. The others leave first, to make room.
        for change in left
            .into_iter()
            .chain(joined)
            .filter(|_| self.swarm.is_none())
            .collect::<Vec<_>>()
        {
            match change {
                Change::Joined(agent) => {
                    self.join(agent, self.roster.agent(agent).pids.first().copied())
                }
                Change::Left(agent) => self.leave(agent, None),
            }
        }
        for notice in self.injector.take_notices() {
            match notice {
                Notice::Activity {
                    agent,
                    connection,
                    at,
                    what,
                } => self.note_activity(agent, connection, at, what),
                Notice::Hit(hit) => self.note_hit(hit),
                Notice::Note(text) => self.log.note(&text),
                Notice::Doubt(text) => self.log.doubt(&text),
            }
        }
    }

    /// `[health]` speaks for every agent at once.
    pub fn headcount(&self) -> Headcount {
        let watched = self.vitals.count();
        let all = (watched.healthy + watched.unhealthy + watched.unknown).max(1);
        match (&self.probe, self.probe_passes) {
            (None, _) => watched,
            (_, None) => Headcount {
                unknown: all,
                ..Headcount::default()
            },
            (_, Some(true)) => Headcount {
                healthy: all,
                ..Headcount::default()
            },
            (_, Some(false)) => Headcount {
                unhealthy: all,
                ..Headcount::default()
            },
        }
    }

    fn tick(&mut self) -> Result<()> {
        self.next_tick = now() + TICK;
        self.sandbox.heartbeat();
        if self.is_armed {
            self.injector.renew()?;
            self.note_any_lapse();
            if !self.must_stop
                && let Some(file) = gates::stop_file()
            {
                self.abort_because(format!("the stop file {} appeared", file.display()));
            }
        }
        let (
            Headcount {
                healthy,
                unhealthy,
                unknown,
            },
            (phase, ends),
        ) = (self.headcount(), self.phase);
        self.log.progress.flush(|| {
            let left = ends.map(|ends| {
                format!(
                    ", {} s left",
                    ends.saturating_sub(now()).as_secs_f64().ceil()
                )
            });
            format!(
                "{phase}{} · {healthy} healthy, {unhealthy} unhealthy, {unknown} unknown",
                left.unwrap_or_default()
            )
        });
        Ok(())
    }

    pub fn note_any_lapse(&mut self) {
        if self.injector.has_lapsed(now()) || self.sandbox.lapsed() {
            self.log.doubt(
                "pgchaos stood still for longer than its lease, so the faults ended by themselves",
            );
            self.must_stop = true;
            self.must_leave |= self.sandbox.lapsed() && self.swarm.is_some();
        }
    }

    fn take_census(&mut self) -> Result<()> {
        let began = now();
        match self.roster.refresh() {
            Ok(()) => self
                .injector
                .follow(&mut self.roster, self.own_cgroup.as_ref())?,
            Err(refusal) if !self.must_stop => self.abort_because(refusal.to_string()),
            Err(_) => {}
        }
        self.injector.reconcile();
        self.next_census =
            now() + ((now() - began) * CENSUS_SHARE).clamp(CENSUS_INTERVAL.0, CENSUS_INTERVAL.1);
        self.catch_up();
        Ok(())
    }

    fn weigh_abort(&mut self) {
        self.update_abort(now());
        if self.is_armed
            && !self.must_stop
            && let Some(abort) = self
                .abort
                .as_ref()
                .filter(|abort| abort.due().is_some_and(|due| due <= now()))
        {
            self.abort_because(abort.reason());
        }
    }

    fn update_abort(&mut self, at: Duration) {
        let count = self.headcount();
        if self.is_armed
            && let Some(holds) = self
                .abort
                .as_mut()
                .and_then(|abort| abort.update(count, at))
        {
            self.log.record_at(at, Event::AbortCondition { holds });
        }
    }

    fn abort_because(&mut self, reason: String) {
        self.log.record(Event::Aborted { reason });
        self.must_stop = true;
    }

    fn name(&self, agent: AgentId) -> String {
        self.roster.agent(agent).name.clone()
    }

    fn join(&mut self, id: AgentId, pid: Option<u32>) {
        let replaces = self
            .vitals
            .join(id, self.swarm.is_none())
            .map(|replaced| self.name(replaced));
        self.log.record(Event::AgentJoined {
            agent: self.name(id),
            pid,
            chosen: self.roster.agent(id).chosen,
            replaces,
        });
    }

    pub fn leave(&mut self, id: AgentId, status: Option<ExitStatus>) {
        let (code, signal) = (
            status.and_then(|status| status.code()),
            status.and_then(|status| status.signal()),
        );
        let stopped = self.must_leave || self.swarm.is_some() && self.sandbox.lapsed();
        self.log.record(Event::AgentExited {
            agent: self.name(id),
            code,
            signal,
            stopped,
        });
        if !stopped {
            let change = self.vitals.exit(id);
            self.note_health(id, change, now());
        }
    }

    fn note_exit(&mut self, agent: AgentId, status: ExitStatus) {
        // The hit that it died of comes first.
        self.catch_up();
        self.leave(agent, Some(status));
        if let Some(swarm) = self
            .swarm
            .as_mut()
            .filter(|swarm| swarm.started.restart && !self.sandbox.lapsed())
        {
            swarm.restart_later(agent, self.sandbox);
        }
    }

    fn note_probe(&mut self, healthy: bool, detail: &str) {
        if self.probe_passes.replace(healthy) != Some(healthy) {
            self.log.record(Event::SwarmHealth {
                healthy,
                detail: self.log.scrubbed(detail),
            });
        }
    }

    fn note_activity(&mut self, id: AgentId, connection: u64, at: Duration, what: Activity) {
        match what {
            Activity::Opened { existing, .. } => self.log.record_at(
                at,
                Event::ConnectionOpened {
                    connection,
                    agent: self.name(id),
                    existing,
                    client: None,
                },
            ),
            Activity::Closed => self.log.record_at(
                at,
                Event::ConnectionClosed {
                    connection,
                    agent: self.name(id),
                },
            ),
            _ => {}
        }
        let change = self.vitals.note(id, what, at);
        self.note_health(id, change, at);
    }

    fn note_health(&mut self, id: AgentId, change: Option<HealthState>, at: Duration) {
        if let Some(state) = change {
            self.log.record_at(
                at,
                Event::AgentHealth {
                    agent: self.name(id),
                    state,
                },
            );
            self.update_abort(at);
        }
    }

    fn note_hit(&mut self, hit: Hit) {
        let Hit {
            fault,
            connection,
            client,
            server,
            ..
        } = hit;
        let (kind, firing) = (
            self.plan.faults[fault].kind.name().into(),
            self.schedule.firing(fault, hit.counted),
        );
        self.log.record_at(
            hit.at,
            Event::Hit {
                fault,
                kind,
                firing,
                agent: self.name(hit.agent),
                connection,
                client,
                server,
                statement: None,
                outcome: None,
            },
        );
    }
}
