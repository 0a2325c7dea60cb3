//! The course of a run: baseline, faults, rollback, settle.

use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Context, Result};

use super::baseline::needs_connections;
use super::session::Session;
use super::swarm::Swarm;
use super::{Mode, gates};
use crate::experiment::Fault;
use crate::faults::Step;
use crate::history::Event;
use crate::kernel::{LEASE, now};
use crate::observe::Database;

impl Session<'_> {
    /// Gives the status of the started command, if any.
    pub async fn run(mut self, database: Option<Database>) -> Result<Option<ExitStatus>> {
        let injected = self.inject().await;
        let has_armed = self.is_armed;
        // Whatever went wrong, the faults end first.
        let rolled_back = self.roll_back().await;
        injected.and(rolled_back)?;

        let sandbox = self.sandbox;
        if let Err(error) = self.meanwhile(sandbox.run_rollback()).await? {
            self.log
                .fail(&format!("the rollback is incomplete: {error:#}"));
        }
        if self.mode == Mode::Injection {
            self.phase = ("waiting for the command", None);
            self.wait_for(Duration::MAX, |session| {
                session.swarm.as_ref().is_none_or(Swarm::is_finished)
            })
            .await?;
        } else if has_armed {
            self.settle(database.as_ref()).await?;
        }
        self.look_at_victims()?;
        self.count_losses()?;
        if let Some(transcript) = self.injector.transcript() {
            let mut heard = Box::new(transcript.heard().clone());
            // Under TLS, or at a connection's end, no gap shows what a full ring has lost.
            let has_lost_some = self.injector.totals()?.lost_excerpts > 0;
            heard.unread = heard.unread.max(has_lost_some.into());
            self.log.record(Event::Statements(heard));
        }
        if has_armed {
            self.take_last_look(database.as_ref()).await?;
        }
        let status = self.stop_agents().await;
        self.read_output_to_its_end().await?;
        // Reports that a buffer held back have come only now.
        if let Some(database) =
            database.filter(|_| has_armed && self.log.story.interrupted.is_none())
        {
            self.look_up_writes(&database, self.log.story.end()..f64::MAX)
                .await?;
        }
        Ok(status)
    }

    async fn inject(&mut self) -> Result<()> {
        let arms_first = self.arms_before_starting();
        self.wait_for(Duration::MAX, |session| session.witnesses.have_begun())
            .await?;
        if !arms_first {
            self.swarm.iter_mut().for_each(Swarm::start_all);
            self.wait_for(Duration::MAX, |session| {
                !session.swarm.as_ref().is_some_and(Swarm::is_starting)
            })
            .await?;
        }
        if self.mode == Mode::Experiment && !self.watch_baseline(arms_first).await? {
            return Ok(());
        }
        gates::require_no_stop_file()?;
        let began = now();
        self.sandbox.set_armed(true);
        self.injector.renew()?;
        self.is_armed = true;
        self.take_steps(began, began)?;
        self.finish_follow_ups().await?;
        while !self.must_stop && !self.acts.chores.are_live() && now() < began + self.plan.duration
        {
            self.turn(began + self.schedule.next_due().unwrap_or(self.plan.duration))
                .await?;
            if !self.must_stop {
                self.take_steps(began, now())?;
            }
        }
        self.log.record(Event::Armed {
            took_ms: (self.attaching_took + (now() - began)).as_secs_f64() * 1e3,
        });
        if arms_first {
            self.swarm.iter_mut().for_each(Swarm::start_all);
        }

        let ends = began + self.plan.duration;
        self.phase = ("injecting", Some(ends));
        while !self.must_stop && !self.has_nothing_to_hit() && !self.may_end_early() {
            let due = self
                .schedule
                .next_due()
                .map_or(ends, |due| ends.min(began + due));
            self.turn(due).await?;
            match now() {
                now if now >= ends => break,
                now if !self.must_stop => self.take_steps(began, now)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// A command's first statement must not slip past, unless a fault due at once can only act
    /// on connections that are open already.
    fn arms_before_starting(&self) -> bool {
        let faults = &self.plan.faults;
        let needs_processes = |fault: &Fault| {
            fault.at.is_zero() && fault.kind.acts_on_processes() && fault.is_timed_act()
        };
        if faults.iter().any(needs_processes) {
            return false;
        }
        self.mode == Mode::Injection
            || self.plan.baseline.is_zero()
                && faults.iter().any(|fault| fault.at.is_zero())
                && !faults.iter().any(needs_connections)
    }

    /// An abort condition is left to run its window, since exited agents may be what it is for.
    fn has_nothing_to_hit(&self) -> bool {
        self.abort.is_none() && self.swarm.as_ref().is_some_and(Swarm::is_finished)
    }

    fn take_steps(&mut self, began: Duration, now: Duration) -> Result<()> {
        for step in self.schedule.take_due(now - began) {
            let is_act = |fault: usize| self.plan.faults[fault].is_timed_act();
            match step {
                Step::Start(fault) => self.log.record(Event::FaultStarted { fault }),
                Step::On {
                    fault,
                    until,
                    round,
                } => {
                    let (armed, lasts) = (
                        began + self.plan.faults[fault].at,
                        self.plan.faults[fault].kind.lasts(),
                    );
                    self.injector
                        .switch_on(fault, armed, began + until, round)?;
                    if is_act(fault) && lasts {
                        self.fire_act(fault, round)?;
                    }
                }
                Step::Sweep { fault, round } if is_act(fault) => self.fire_act(fault, round)?,
                Step::Sweep { fault, round } => self.injector.sweep(fault, round),
                Step::Off(fault) => {
                    self.injector.switch_off([fault])?;
                    self.lift_acts(|other| other == fault)?;
                }
                Step::End(fault) => {
                    self.injector.switch_off([fault])?;
                    self.catch_up();
                    self.injector.lift(fault);
                    self.lift_acts(|other| other == fault)?;
                    self.log.record(Event::FaultEnded { fault });
                }
            }
        }
        Ok(())
    }

    async fn finish_follow_ups(&mut self) -> Result<()> {
        self.catch_up();
        while !self.injector.is_idle() && !self.injector.has_lapsed(now()) {
            self.turn(now() + LEASE).await?;
        }
        Ok(())
    }

    /// The rules stop firing at once. Connections that they hold stay held until their server's
    /// end is reset, or a withheld message would get through after all.
    async fn roll_back(&mut self) -> Result<()> {
        if !self.is_armed {
            return Ok(());
        }
        let (began, live) = (now(), self.schedule.cancel());
        self.must_stop = true;
        self.injector
            .switch_off(0..self.plan.faults.len())
            .context("the rollback is incomplete")?;
        self.lift_acts(|_| true)
            .context("the rollback is incomplete")?;
        self.finish_follow_ups().await?;
        self.note_any_lapse();
        self.injector
            .end_lease()
            .context("the rollback is incomplete")?;
        self.is_armed = false;
        while !self.acts.chores.are_over() || self.injector.is_confirming() {
            self.turn(Duration::MAX).await?;
        }
        let took_ms = (now() - began).as_secs_f64() * 1e3;
        self.sandbox.set_armed(false);
        self.catch_up();
        live.into_iter()
            .for_each(|fault| self.log.record(Event::FaultEnded { fault }));
        self.log.record(Event::RolledBack { took_ms });
        Ok(())
    }

    async fn stop_agents(&mut self) -> Option<ExitStatus> {
        self.must_leave = true;
        let mut swarm = self.swarm.take()?;
        swarm.start_no_more();
        let unread = self.witnesses.take_waiting();
        self.note_testimony(unread);
        self.log.record(Event::StoppingAgents);
        self.sandbox.stop_agents().await;
        // One that cannot be killed is the sandbox's to report.
        while let Ok(Some((agent, ending))) = tokio::time::timeout(LEASE, swarm.next_exit()).await {
            self.leave(agent, Some(ending));
        }
        swarm.status
    }

    pub async fn wait_for(
        &mut self,
        deadline: Duration,
        condition: impl Fn(&Self) -> bool,
    ) -> Result<()> {
        while !self.must_leave && !condition(self) && now() < deadline {
            self.turn(deadline).await?;
        }
        Ok(())
    }

    /// Keeps the loop turning while `work` is done.
    pub async fn meanwhile<T>(&mut self, work: impl Future<Output = T>) -> Result<T> {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                biased;
                done = &mut work => return Ok(done),
                turned = self.turn(Duration::MAX) => turned?,
            }
        }
    }
}
