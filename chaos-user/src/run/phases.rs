//! The course of a run: baseline, faults, rollback, settle.

use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Context, Result};

use super::session::Session;
use super::swarm::Swarm;
use super::{Mode, evidence, gates};
use crate::experiment::{Connections, Fault};
use crate::faults::{Pattern, Step};
use crate::history::{Event, Phase, counted};
use crate::kernel::{LEASE, now};
use crate::observe::Database;

/// How long started agents get to connect before the faults begin without them.
const TIME_TO_CONNECT: Duration = Duration::from_secs(5);
const TIME_TO_LOG_IN: Duration = Duration::from_secs(1);

/// An agent is healthy at its first answer, before it has redone what the fault interrupted.
const TIME_TO_CATCH_UP: Duration = Duration::from_secs(1);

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
        self.count_losses()?;
        if let Some(database) = database.as_ref().filter(|_| has_armed) {
            for error in evidence::gather(database, self.plan, Phase::After, self.log).await {
                self.log.doubt(&format!("{error:#}"));
            }
        }
        Ok(self.stop_agents().await)
    }

    async fn inject(&mut self) -> Result<()> {
        let arms_first = self.arms_before_starting();
        if !arms_first {
            self.swarm.iter_mut().for_each(Swarm::start_all);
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
        self.log.record(Event::Armed {
            took_ms: (self.attaching_took + (now() - began)).as_secs_f64() * 1e3,
        });
        if arms_first {
            self.swarm.iter_mut().for_each(Swarm::start_all);
        }

        let ends = began + self.plan.duration;
        self.phase = ("injecting", Some(ends));
        while !self.must_stop && !self.has_nothing_to_hit() {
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
        let needs_connections = |fault: &Fault| {
            fault.at.is_zero()
                && (Pattern::of(fault) == Pattern::Sweeps
                    || fault.connections == Connections::Existing)
        };
        let faults = &self.plan.faults;
        self.mode == Mode::Injection
            || self.plan.baseline.is_zero()
                && faults.iter().any(|fault| fault.at.is_zero())
                && !faults.iter().any(needs_connections)
    }

    /// An abort condition is left to run its window, since exited agents may be what it is for.
    fn has_nothing_to_hit(&self) -> bool {
        self.abort.is_none() && self.swarm.as_ref().is_some_and(Swarm::is_finished)
    }

    /// False if the faults must not begin.
    async fn watch_baseline(&mut self, agents_start_later: bool) -> Result<bool> {
        let ends = now() + self.plan.baseline;
        if self.swarm.is_some() {
            if agents_start_later {
                return Ok(true);
            }
            self.wait_for(Duration::MAX, |session| {
                !session.swarm.as_ref().is_some_and(Swarm::is_starting)
            })
            .await?;
            let patience = now() + TIME_TO_CONNECT;
            self.wait_for(patience, |session| session.vitals.have_all_connected())
                .await?;
            self.wait_for(patience.min(now() + TIME_TO_LOG_IN), |session| {
                session.vitals.have_all_been_answered()
            })
            .await?;
            self.wait_for(patience, |session| {
                session.probe.is_none() || session.probe_passes == Some(true)
            })
            .await?;
        }
        self.phase = ("baseline", Some(ends));
        self.wait_for(ends, |_| false).await?;
        self.wait_for(Duration::MAX, |session| {
            session.probe.is_none() || session.probe_passes.is_some()
        })
        .await?;
        if self.must_stop {
            return Ok(false);
        }
        let Some(ailment) = self.baseline_ailment() else {
            return Ok(true);
        };
        self.log.doubt(&format!(
            "the baseline was unhealthy, so nothing was injected: {ailment}"
        ));
        Ok(false)
    }

    fn baseline_ailment(&self) -> Option<String> {
        let count = self.headcount();
        let crashed = self.log.story.agents.iter().find(|(_, agent)| {
            agent
                .exits
                .iter()
                .any(|exit| exit.signal.is_some() || exit.code.is_some_and(|code| code != 0))
        });
        let is_failing = count.unhealthy > 0
            && (count.healthy == 0
                || self
                    .abort
                    .as_ref()
                    .is_some_and(|abort| abort.holds_for(count)));
        if self.probe_passes == Some(false) {
            Some("the health check fails".into())
        } else if let Some((name, _)) = crashed.filter(|_| count.unhealthy > 0) {
            Some(format!(
                "{name} exited with a failure; its output is in {name}.log"
            ))
        } else {
            is_failing.then(|| {
                format!(
                    "{} exited or got no answer from the server",
                    counted(count.unhealthy as u64, "agent")
                )
            })
        }
    }

    fn take_steps(&mut self, began: Duration, now: Duration) -> Result<()> {
        for step in self.schedule.take_due(now - began) {
            match step {
                Step::Start(fault) => self.log.record(Event::FaultStarted { fault }),
                Step::On {
                    fault,
                    until,
                    round,
                } => self.injector.switch_on(
                    fault,
                    began + self.plan.faults[fault].at,
                    began + until,
                    round,
                )?,
                Step::Sweep { fault, round } => self.injector.sweep(fault, round),
                Step::Off(fault) => self.injector.switch_off([fault])?,
                Step::End(fault) => {
                    self.injector.switch_off([fault])?;
                    self.catch_up();
                    self.injector.lift(fault);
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
        self.finish_follow_ups().await?;
        self.note_any_lapse();
        self.injector
            .end_lease()
            .context("the rollback is incomplete")?;
        let took_ms = (now() - began).as_secs_f64() * 1e3;
        self.is_armed = false;
        self.sandbox.set_armed(false);
        self.catch_up();
        live.into_iter()
            .for_each(|fault| self.log.record(Event::FaultEnded { fault }));
        self.log.record(Event::RolledBack { took_ms });
        Ok(())
    }

    async fn settle(&mut self, database: Option<&Database>) -> Result<()> {
        let plan = self.plan;
        if let Some((database, sql)) = database.zip(
            plan.queue
                .as_ref()
                .and_then(|queue| queue.expire_leases.as_ref()),
        ) && let Err(error) = self.meanwhile(database.execute_script(sql)).await?
        {
            self.log
                .doubt(&format!("`expire_leases` under [queue] failed: {error:#}"));
        }
        // An agent cannot be called slow before its time is up.
        let ends = now()
            + plan.settle.max(
                plan.expect
                    .recover_within
                    .map_or(Duration::ZERO, |limit| limit + limit / 20),
            );
        self.phase = ("settling", Some(ends));
        let is_well = |session: &Self| match session.probe {
            Some(_) => session.probe_passes == Some(true),
            None => session.vitals.have_recovered(
                session
                    .swarm
                    .as_ref()
                    .is_none_or(|swarm| swarm.started.restart),
            ),
        };
        self.wait_for(ends, is_well).await?;
        if plan.queue.is_some() || !plan.expect.no_rows.is_empty() || self.swarm.is_some() {
            self.wait_for(ends.min(now() + TIME_TO_CATCH_UP), |session| {
                session.swarm.as_ref().is_some_and(Swarm::is_finished)
            })
            .await?;
            self.wait_for(ends, is_well).await?;
        }
        self.log.record(Event::Settled {
            recovered: is_well(self),
        });
        Ok(())
    }

    fn count_losses(&mut self) -> Result<()> {
        let totals = self.injector.totals()?;
        if totals.lost_events > 0 {
            self.log.doubt(&format!(
                "the kernel's ring was full, and lost {}",
                counted(totals.lost_events, "event")
            ));
        }
        if totals.untracked > 0 {
            self.log.doubt(&format!(
                "the kernel's table was full, and left {} alone",
                counted(totals.untracked, "connection")
            ));
        }
        if totals.lost_segments > 0 {
            self.log.note(&format!(
                "{} found no room to be held, and waited for the server to send them again",
                counted(totals.lost_segments, "segment")
            ));
        }
        Ok(())
    }

    async fn stop_agents(&mut self) -> Option<ExitStatus> {
        self.must_leave = true;
        let mut swarm = self.swarm.take()?;
        swarm.start_no_more();
        self.sandbox.stop_agents().await;
        // One that cannot be killed is the sandbox's to report.
        while let Ok(Some((agent, status))) = tokio::time::timeout(LEASE, swarm.next_exit()).await {
            self.leave(agent, Some(status));
        }
        swarm.status
    }

    async fn wait_for(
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
    async fn meanwhile<T>(&mut self, work: impl Future<Output = T>) -> Result<T> {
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
