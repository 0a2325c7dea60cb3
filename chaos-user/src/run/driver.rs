//! The run's loop: the only clock, the only wait, and the renewal of the lease. It never blocks.

use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Context as _, Result};
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, OptionFuture};

use super::agents::{self, RunAgents};
use super::collectors::{Collectors, Until};
use super::evidence::Queries;
use super::faults::{Context, Faults};
use super::host_monitor::HostMonitor;
use super::lease::Lease;
use super::log::Log;
use super::references::Snapshots;
use super::state::{Busy, Command, Input, Job, Observed, StateMachine, headcount};
use super::tracing::Tracing;
use super::workload::Workload;
use super::{Signals, gates, kernel_events, services};
use crate::experiment::Plan;
use crate::history::Event;
use crate::kernel::{Injector, ProgramCache, now};
use crate::sandbox::Sandbox;

/// Between looks at the host, and redrawings of the live line.
const TICK: Duration = Duration::from_millis(250);
/// The ring of a run that records wakes nobody, and has room for only 128 large packets.
const BETWEEN_TRANSCRIPT_READS: Duration = Duration::from_millis(10);
const INCOMPLETE: &str = "the rollback is incomplete";

pub struct Driver<'run> {
    pub plan: &'run Plan,
    pub sandbox: &'run Sandbox,
    pub log: &'run mut Log,
    pub state: StateMachine<'run>,
    pub injector: Injector,
    pub lease: Lease,
    pub agents: RunAgents,
    pub workload: Workload,
    pub faults: Faults<'run>,
    pub collectors: Collectors,
    pub host: HostMonitor,
    pub queries: Queries<'run>,
    pub snapshots: Snapshots<'run>,
    pub tracing: Tracing<'run>,
    /// Work that the state machine waits for, and what it adds to the history.
    pub job: Option<LocalBoxFuture<'run, Vec<Event>>>,
    pub next_tick: Duration,
}

impl<'run> Driver<'run> {
    /// Gives the status of the started command, if any. Whatever goes wrong, the faults end first.
    pub async fn run(
        mut self,
        signals: &mut Signals,
        cache: &mut ProgramCache,
    ) -> Result<Option<ExitStatus>> {
        let mut outcome = Ok(());
        self.catch_up();
        self.host.look(&self.agents.target, self.log);
        while !self.state.is_over() {
            if let Err(error) = self.turn(signals).await {
                outcome = outcome.and(Err(error));
                self.tell(Input::Error);
            }
        }
        self.injector.detach(cache);
        outcome.map(|()| self.workload.status())
    }

    /// Does what is due, waits for whatever comes next, and deals with it.
    async fn turn(&mut self, signals: &mut Signals) -> Result<()> {
        self.advance()?;
        self.log.flush();
        if self.state.is_over() {
            return Ok(());
        }
        let is_watching = !self.workload.is_stopped();
        let dues = [
            self.state
                .next_due()
                .filter(|_| self.job.is_none())
                .map(|due| self.log.origin().saturating_add(due)),
            Some(self.lease.next_due),
            self.workload
                .next_due()
                .filter(|_| is_watching && !self.state.must_leave()),
            self.faults.next_due().filter(|_| is_watching),
            (self.plan.transcribes).then(|| now() + BETWEEN_TRANSCRIPT_READS),
        ];
        let wake = dues
            .into_iter()
            .flatten()
            .fold(self.next_tick, Duration::min);
        self.injector.raise_priority();
        let (mut signal, mut exit, mut done, mut collected) = (None, None, None, None);
        let claims = &self.sandbox.claims;
        tokio::select! {
            biased;
            name = signals.next() => signal = Some(name),
            Some(ended) = self.workload.next_exit() => exit = Some(ended),
            Some(events) = OptionFuture::from(self.job.as_mut()) => done = Some(events),
            () = self.faults.server.wait() => {}
            doubt = claims.settled(), if claims.are_pending() => doubt.iter().for_each(|it| self.log.doubt(it)),
            () = self.injector.wait(), if is_watching => {}
            events = self.collectors.next(&self.log.run_state) => collected = Some(events),
            () = tokio::time::sleep(wake.saturating_sub(now())) => {}
        }
        self.job.take_if(|_| done.is_some());
        signal
            .into_iter()
            .for_each(|name| self.tell(Input::Signal(name)));
        self.keep_lease()?;
        // The kernel's news comes first: it has times of its own, and the rest may follow from it.
        self.catch_up();
        while let Some(report) = self.faults.server.next_report() {
            let outcome = self.with_faults(|cx, faults| faults.server.take(cx, report));
            self.fail_on(outcome);
            self.catch_up();
        }
        if let Some((agent, ending)) = exit {
            let is_stopped = self.state.must_leave() || self.sandbox.lapsed();
            self.with_faults(|cx, faults| {
                agents::leave(cx, faults, agent, Some(ending), is_stopped)
            });
            if !self.sandbox.lapsed() {
                self.workload.restart_later(agent, &self.sandbox.agents);
            }
        }
        collected
            .into_iter()
            .for_each(|it| self.collectors.record(it, self.log));
        done.into_iter()
            .flatten()
            .for_each(|event| self.log.take(event));
        if is_watching {
            self.look_around()?;
            self.tend_agents()?;
            self.with_faults(|cx, faults| faults.poll(cx))?;
        } else {
            self.next_tick = now() + TICK;
        }
        Ok(())
    }

    /// Steps the state machine until it waits.
    fn advance(&mut self) -> Result<()> {
        loop {
            if self.state.is_settling() {
                self.log.bring_state_up_to_now();
            }
            let (at, commands) = self.step(Input::Tick);
            if commands.is_empty() {
                return Ok(());
            }
            (commands.into_iter()).try_for_each(|command| self.execute(at, command))?;
            self.catch_up();
        }
    }

    /// Any input but a tick gives only records.
    fn tell(&mut self, input: Input) {
        let (at, commands) = self.step(input);
        for command in commands {
            if let Command::Record(event) = command {
                self.log.take_at(at, event);
            }
        }
    }

    fn step(&mut self, input: Input) -> (Duration, Vec<Command>) {
        let (at, selector) = (now(), &self.plan.target.selector);
        let claims_are_pending = self.sandbox.claims.are_pending();
        let transcript = self.injector.transcript();
        let heard = || {
            let heard = transcript.filter(|_| self.plan.is_reference()).into_iter();
            heard.flat_map(|it| &it.heard().statements)
        };
        let busy = Busy {
            agents_are_starting: self.workload.is_starting(),
            workload_has_ended: self.workload.has_ended(),
            is_following_up: !self.injector.is_idle() && !self.injector.has_lapsed(at),
            faults_are_starting: self.faults.server.is_starting() || claims_are_pending,
            faults_are_healing: claims_are_pending
                || self.faults.server.is_under_way()
                || self.injector.is_confirming(),
            awaits_a_return: self
                .faults
                .processes
                .watch
                .awaits_a_return(selector.may_return()),
            is_collecting: self.collectors.owe_a_sample(),
            has_job: self.job.is_some() || self.workload.is_stopping(at),
            quiet_for: transcript.and_then(|it| it.quiet_for()),
            empty_runs: heard().map(|it| it.empty_runs).sum(),
            listens: heard().any(|it| it.text.starts_with("listen ")),
        };
        let seen = Observed {
            run_state: &self.log.run_state,
            health: &self.agents.health,
            busy,
        };
        (at, self.state.step(at - self.log.origin(), input, seen))
    }

    fn execute(&mut self, at: Duration, command: Command) -> Result<()> {
        let origin = self.log.origin();
        match command {
            Command::Record(event) => self.log.take_at(at, event),
            Command::StartAgents => self.workload.start(false),
            Command::RunAgain { only_failed } => {
                self.log.take_at(at, Event::RunningAgain);
                self.workload.start(only_failed);
            }
            Command::TakeLease => {
                gates::require_no_stop_file()?;
                self.sandbox.set_armed(true);
                self.lease.take(&mut self.injector)?;
            }
            Command::Arm {
                fault,
                armed,
                until,
                round,
            } => self.with_faults(|cx, faults| {
                faults.arm(cx, fault, origin + armed..origin + until, round)
            })?,
            Command::Fire { fault, round } => {
                if self.plan.faults[fault].is_timed_act() {
                    self.injector.lower_priority();
                    self.scan_running_agents()?;
                }
                // The target may just have grown to include what the guards refuse.
                if !self.state.must_stop() {
                    self.with_faults(|cx, faults| faults.fire(cx, fault, round))?;
                }
            }
            Command::Heal(fault) => {
                self.with_faults(|cx, faults| faults.heal(cx, fault..fault + 1))?
            }
            Command::End(fault) => {
                self.injector.switch_off([fault])?;
                self.catch_up();
                self.injector.lift(fault);
                self.with_faults(|cx, faults| faults.heal(cx, fault..fault + 1))?;
            }
            Command::HealAll => {
                let all = 0..self.plan.faults.len();
                self.with_faults(|cx, faults| faults.heal(cx, all))
                    .context(INCOMPLETE)?;
            }
            Command::ReleaseLease => {
                self.lease
                    .release(&mut self.injector, self.sandbox)
                    .context(INCOMPLETE)?;
            }
            Command::Disarm => {
                self.sandbox.set_armed(false);
                self.catch_up();
            }
            Command::ReadTotals => {
                // A successor that the first look finds is an agent by the second.
                self.look_for_returns()
                    .and_then(|()| self.look_for_returns())?;
                self.host.look(&self.agents.target, self.log);
                kernel_events::record_totals(&mut self.injector, self.log)?;
            }
            Command::FinishSampling => self.collectors.finish(Until::Settled),
            Command::FinishOutput => {
                self.collectors.finish(Until::AgentsHaveStopped);
                if let Workload::Started(agents) = &self.workload
                    && self.plan.compare.is_some()
                {
                    agents
                        .last_output()
                        .into_iter()
                        .for_each(|it| self.log.take(it));
                }
            }
            Command::Start(job) => self.job = Some(self.start(job)),
        }
        Ok(())
    }

    fn start(&mut self, job: Job) -> LocalBoxFuture<'run, Vec<Event>> {
        let (sandbox, queries) = (self.sandbox, self.queries.clone());
        let preparations = self.faults.server.preparations.clone();
        match job {
            Job::RestoreServer => preparations.remove().map(|()| Vec::new()).boxed_local(),
            Job::PrepareServer => {
                sandbox.set_armed(true);
                let connections = self.injector.snapshot_connections();
                preparations
                    .make(self.plan, sandbox, connections)
                    .boxed_local()
            }
            Job::RollbackCommand => {
                let failure = |error| Event::Failure {
                    text: format!("{INCOMPLETE}: {error:#}"),
                };
                (sandbox
                    .undo_commands
                    .run_rollback()
                    .map(move |ran| Vec::from_iter(ran.err().map(failure))))
                .boxed_local()
            }
            Job::ExpireLeases => queries.expire_leases().boxed_local(),
            Job::Compare => self
                .snapshots
                .take_at_the_end(&self.log.run_state)
                .boxed_local(),
            Job::Trace => self
                .tracing
                .trace(&mut self.injector, self.log)
                .boxed_local(),
            Job::CheckCommand => queries.run_check(sandbox).boxed_local(),
            Job::LastQueries(patience) => queries.ask_last(patience).boxed_local(),
            Job::LookUpWrites { late } => {
                let run_state = &self.log.run_state;
                let reported = if late {
                    run_state.end()..f64::MAX
                } else {
                    0.0..run_state.end()
                };
                queries
                    .look_up(run_state.tasks.reported_in(&reported))
                    .boxed_local()
            }
            Job::StopAgents => {
                let is_started = self.plan.target.selector.is_started();
                self.workload.stop();
                if is_started {
                    self.collectors.record_what_waits(self.log);
                    self.log.record(Event::StoppingAgents);
                }
                let stopping = OptionFuture::from(is_started.then(|| sandbox.agents.stop_all()));
                stopping.map(|_| Vec::new()).boxed_local()
            }
        }
    }

    /// Runs `act` with what faults work with, and passes on what came of it.
    fn with_faults<T>(
        &mut self,
        act: impl FnOnce(&mut Context<'_, 'run>, &mut Faults<'run>) -> T,
    ) -> T {
        let mut cx = Context {
            plan: self.plan,
            sandbox: self.sandbox,
            must_stop: self.state.must_stop(),
            log: self.log,
            injector: &mut self.injector,
            agents: &mut self.agents,
            schedule: &mut self.state.schedule,
            lease: &mut self.lease,
            has_failed: false,
        };
        let outcome = act(&mut cx, &mut self.faults);
        let failure = cx.has_failed.then_some(Input::FaultFailed);
        let counts = self
            .agents
            .take_headcounts()
            .into_iter()
            .map(Input::Headcount);
        let inputs = counts.chain(self.lease.take_inputs()).chain(failure);
        inputs.for_each(|input| self.tell(input));
        outcome
    }

    fn fail_on(&mut self, outcome: Result<()>) {
        self.with_faults(|cx, _| cx.fail_on(outcome));
    }

    fn keep_lease(&mut self) -> Result<()> {
        self.with_faults(|cx, _| cx.keep_lease())
    }

    /// Records what the kernel has reported so far. What agents do as they are stopped is left out.
    fn catch_up(&mut self) {
        if !self.workload.is_stopped() {
            let is_leaving = self.state.must_leave();
            self.with_faults(|cx, faults| kernel_events::record(cx, faults, is_leaving));
        }
    }

    fn tend_agents(&mut self) -> Result<()> {
        let is_due = self.workload.next_due().is_some_and(|due| due <= now());
        match &mut self.workload {
            Workload::Started(started) if is_due && !self.state.must_leave() => {
                // An agent that was started at real-time priority would not inherit our niceness either.
                self.injector.lower_priority();
                if let Some((agent, pid)) = started.start_next(&self.sandbox.agents)? {
                    self.with_faults(|cx, faults| {
                        agents::join(cx, faults, agent, pid);
                        faults.processes.reach_newcomers(cx)
                    })?;
                }
            }
            Workload::Running(_) if is_due && !self.injector.is_sweeping() => self.scan()?,
            _ => {}
        }
        if self
            .faults
            .processes
            .watch
            .next_due()
            .is_some_and(|due| due <= now())
        {
            self.look_for_returns()?;
        }
        Ok(())
    }

    fn look_for_returns(&mut self) -> Result<()> {
        let began = now();
        // What a scan can tell comes first.
        if self.faults.processes.watch.note_ends(self.log) {
            self.scan_running_agents()?;
        }
        self.with_faults(|cx, faults| faults.processes.watch.look_for_returns(cx, began))
    }

    fn scan_running_agents(&mut self) -> Result<()> {
        match self.workload {
            Workload::Running(_) => self.scan(),
            Workload::Started(_) => Ok(()),
        }
    }

    /// Looks for processes and connections that have come or gone.
    fn scan(&mut self) -> Result<()> {
        let refusal = self.workload.scan(&mut self.agents, &mut self.injector)?;
        refusal
            .into_iter()
            .for_each(|it| self.tell(Input::Abort(it.to_string())));
        self.catch_up();
        Ok(())
    }

    fn look_around(&mut self) -> Result<()> {
        if now() < self.next_tick {
            return Ok(());
        }
        self.next_tick = now() + TICK;
        self.host.look(&self.agents.target, self.log);
        self.with_faults(|cx, _| super::activity::sample(cx));
        for service in services::refresh(self.plan, &mut self.injector, self.log) {
            // An agent may have been quicker to learn of the new address.
            self.scan()?;
            services::record(self.plan, service, &self.injector, self.log);
        }
        let (count, (phase, ends)) = (
            headcount(self.agents.health.count(), &self.log.run_state),
            self.state.label(),
        );
        let left = ends.map(|ends| {
            (self.log.origin() + ends)
                .saturating_sub(now())
                .as_secs_f64()
                .ceil()
        });
        self.log.progress.flush(|| {
            let left = left
                .map(|left| format!(", {left} s left"))
                .unwrap_or_default();
            format!(
                "{phase}{left} · {} healthy, {} unhealthy, {} unknown",
                count.healthy, count.unhealthy, count.unknown
            )
        });
        Ok(())
    }
}
