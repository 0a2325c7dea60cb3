//! The run's loop. One turn waits for whatever comes next, and deals with it.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc;

use super::acts::Acts;
use super::agents::CENSUS;
use super::log::Log;
use super::notices::Standing;
use super::surroundings::Surroundings;
use super::swarm::Swarm;
use super::witnesses::Witnesses;
use super::{Mode, Signals, gates};
use crate::experiment::Plan;
use crate::faults::Schedule;
use crate::history::Event;
use crate::kernel::{Injector, now};
use crate::observe::{AbortWindow, Headcount, Vitals};
use crate::sandbox::Sandbox;
use crate::target::{Cgroup, Directory, Roster};

/// Between renewals of the lease, heartbeats, and looks at the stop file.
const TICK: Duration = Duration::from_millis(250);
/// The ring of a run that records wakes nobody, and has room for only 128 large packets.
const BETWEEN_TRANSCRIPT_READS: Duration = Duration::from_millis(10);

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
    pub acts: Acts<'run>,
    pub vitals: Vitals,
    pub probe: Option<mpsc::Receiver<(bool, String)>>,
    pub witnesses: Witnesses,
    pub surroundings: Surroundings,
    /// The open connections of which the history has more to learn.
    pub standings: HashMap<u64, Standing>,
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
    pub own_cgroup: Option<Cgroup>,
    next_tick: Duration,
    pub next_census: Duration,
    pub next_reconciling: Duration,
}

impl<'run> Session<'run> {
    #[expect(clippy::too_many_arguments, reason = "this is where the stages meet")]
    pub fn attach(
        plan: &'run Plan,
        mode: Mode,
        port: u16,
        directory: Directory,
        mut roster: Roster,
        swarm: Option<Swarm>,
        probe: Option<mpsc::Receiver<(bool, String)>>,
        witnesses: Witnesses,
        sandbox: &'run Sandbox,
        log: &'run mut Log,
        signals: &'run mut Signals,
    ) -> Result<Self> {
        let began = now();
        let own_cgroup = roster.hierarchy.get(sandbox.cgroup_folder());
        let mut injector = Injector::load(
            plan,
            port,
            directory,
            &roster,
            Box::new(sandbox.journal().clone()),
        )?;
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
            surroundings: Surroundings::of(sandbox),
            acts: Acts::default(),
            probe_passes: None,
            is_armed: false,
            must_stop: false,
            must_leave: false,
            phase: ("starting", None),
            next_tick: now() + TICK,
            next_census: now() + CENSUS.shortest,
            next_reconciling: Duration::ZERO,
            plan,
            mode,
            sandbox,
            log,
            signals,
            injector,
            roster,
            swarm,
            probe,
            witnesses,
            standings: HashMap::new(),
            attaching_took,
            own_cgroup,
        };
        session.record_services();
        session.catch_up();
        session.look_around();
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
        let transcript_due = (self.plan.transcribes).then(|| now() + BETWEEN_TRANSCRIPT_READS);
        let wake = [
            abort_due,
            swarm_due,
            census_due,
            transcript_due,
            self.acts.next_due(),
        ]
        .into_iter()
        .flatten()
        .fold(deadline.min(self.next_tick), Duration::min);
        self.injector.hurry();
        let (swarm, probe) = (&mut self.swarm, &mut self.probe);
        let (mut testimony, mut step) = (Vec::new(), None);
        tokio::select! {
            biased;
            signal = self.signals.next() => {
                self.log.record(Event::Interrupted { signal: signal.to_string() });
                (self.must_stop, self.must_leave) = (true, true);
            }
            Some((agent, ending)) = async { swarm.as_mut()?.next_exit().await } => self.note_exit(agent, ending),
            Some((passes, detail)) = async { probe.as_mut()?.recv().await } => self.note_probe(passes, &detail),
            next = self.acts.chores.next() => step = next,
            () = self.injector.wait() => {}
            events = self.witnesses.next() => testimony = events,
            () = tokio::time::sleep(wake.saturating_sub(now())) => {}
        }
        self.stay_alive()?;
        while let Some(step) = step.take().or_else(|| self.acts.chores.next_waiting()) {
            let outcome = step(self);
            self.fail_on(outcome);
        }
        // The kernel's news comes first: it has times of its own, and the rest may follow from it.
        self.catch_up();
        self.note_testimony(testimony);
        if let Some(swarm) = &mut self.swarm {
            // An agent that was started in haste would not inherit our niceness either.
            if swarm.next_due().is_some_and(|due| due <= now()) {
                self.injector.relax();
            }
            if !self.must_leave
                && let Some((agent, pid)) = swarm.start_one_due(self.sandbox)?
            {
                self.join(agent, pid);
                self.spread_acts()?;
            }
        } else if now() >= self.next_census && !self.injector.is_sweeping() {
            self.take_census()?;
        }
        self.attend_to_acts()?;
        self.weigh_abort();
        Ok(())
    }

    /// For work that holds up the loop: renews the lease if that is due.
    pub fn stay_alive(&mut self) -> Result<()> {
        if now() >= self.next_tick {
            self.tick()?;
        }
        Ok(())
    }

    fn tick(&mut self) -> Result<()> {
        self.next_tick = now() + TICK;
        self.sandbox.heartbeat();
        self.look_around();
        if self.is_armed {
            self.injector.renew()?;
            self.note_any_lapse();
            if !self.must_stop
                && let Some(file) = gates::stop_file()
            {
                self.abort_because(format!("the stop file {} appeared", file.display()));
            }
        }
        self.refresh_services()?;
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
}
