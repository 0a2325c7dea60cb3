//! The time after the rollback: waiting for what the checks need, and a last look at the evidence.

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;

use super::evidence;
use super::session::Session;
use super::swarm::Swarm;
use crate::checks::{has_lingering_tasks, has_overdue_tasks, is_worth_waiting};
use crate::history::{Event, Phase};
use crate::kernel::now;
use crate::observe::{Believed, Database};

/// An agent is healthy at its first answer, before it has redone what the fault interrupted.
const TIME_TO_CATCH_UP: Duration = Duration::from_secs(1);
/// Some agents report a task as done just before they say so to the database.
const TIME_TO_COMMIT: Duration = Duration::from_secs(1);
/// Without `longest_task`, how long a worker may be between two writes that belong together.
const TIME_BETWEEN_WRITES: Duration = Duration::from_secs(5);
/// After Ctrl-C, a silent server is not waited out.
const PATIENCE_WHEN_LEAVING: Duration = Duration::from_secs(2);
const BETWEEN_QUESTIONS: Duration = Duration::from_millis(100);

impl Session<'_> {
    pub async fn settle(&mut self, database: Option<&Database>) -> Result<()> {
        let plan = self.plan;
        // An agent cannot be called slow before its time is up.
        let least = plan
            .expect
            .recover_within
            .map_or(Duration::ZERO, |limit| limit + limit / 20);
        let ends = now() + plan.settle.max(least);
        self.phase = ("settling", Some(ends));
        if let Some(health) = &plan.health {
            // An answer from before the rollback says nothing of the recovery.
            let due = now() + (health.interval + health.timeout) * 2;
            self.wait_for(due, |session| {
                session.log.story.health_after_rollback.is_some()
            })
            .await?;
        }
        let queue = plan.queue.as_ref();
        let mut expiry = database.zip(queue.and_then(|queue| queue.expire_leases.as_deref()));
        if let Some((database, sql)) = expiry.take_if(|_| self.log.story.tasks.sampled.is_none()) {
            self.expire_leases(database, sql).await?;
        }
        // Agents that are slow to recover leave the other half for the leases.
        let halfway = now() + ends.saturating_sub(now()) / 2;
        self.wait_for(expiry.map_or(ends, |_| halfway), Self::is_well)
            .await?;
        if queue.is_some() || !plan.expect.no_rows.is_empty() || self.swarm.is_some() {
            let caught_up = ends.min(now() + TIME_TO_CATCH_UP);
            self.wait_for(caught_up, |session| {
                session.swarm.as_ref().is_some_and(Swarm::is_finished)
            })
            .await?;
        }
        while !self.must_leave && now() < ends {
            self.log.bring_story_up_to_now();
            let story = &self.log.story;
            // Needless expiry would take tasks from the hands of healthy workers.
            let is_needed =
                || has_overdue_tasks(story) || now() >= halfway && has_lingering_tasks(story);
            if let Some((database, sql)) = expiry.take_if(|_| is_needed()) {
                self.expire_leases(database, sql).await?;
            } else if self.is_well() && !is_worth_waiting(story, self.log.time_of(ends)) {
                break;
            }
            self.wait_for(ends.min(now() + BETWEEN_QUESTIONS), |_| false)
                .await?;
        }
        self.log.record(Event::Settled {
            recovered: self.is_well(),
        });
        Ok(())
    }

    /// The agents still run, since stopping them would leave every task in hand without an owner.
    pub async fn take_last_look(&mut self, database: Option<&Database>) -> Result<()> {
        self.witnesses.finish();
        let patience = now() + PATIENCE_WHEN_LEAVING;
        while !self.witnesses.have_finished() {
            if self.must_leave && now() > patience {
                self.log
                    .doubt("the run was ended before the database had answered its last queries");
                return Ok(());
            }
            self.turn(Duration::MAX).await?;
        }
        if let Some(database) = database {
            let gathering = evidence::gather(
                database,
                self.plan,
                Phase::After,
                self.time_between_writes(),
            );
            for answer in self.meanwhile(gathering).await? {
                match answer {
                    Ok(event) => self.log.record(evidence::scrubbed(event, self.log)),
                    Err(error) => self.log.doubt(&format!("{error:#}")),
                }
            }
            self.look_up_writes(database, 0.0..self.log.story.end())
                .await?;
        }
        Ok(())
    }

    fn time_between_writes(&self) -> Duration {
        let plan = self.plan;
        let longest_task = plan.queue.as_ref().and_then(|queue| queue.longest_task);
        match self.swarm.as_ref().is_some_and(Swarm::is_finished) {
            true => Duration::ZERO,
            false if self.must_leave => TIME_TO_COMMIT,
            false => longest_task
                .unwrap_or(TIME_BETWEEN_WRITES)
                .min(plan.settle)
                .max(TIME_TO_COMMIT),
        }
    }

    fn is_well(&self) -> bool {
        let may_return = self
            .swarm
            .as_ref()
            .is_none_or(|swarm| swarm.started.restart);
        match self.probe {
            _ if self.acts.await_a_return(may_return) => false,
            Some(_) => self.probe_passes == Some(true),
            None => self.vitals.have_recovered(may_return),
        }
    }

    async fn expire_leases(&mut self, database: &Database, sql: &str) -> Result<()> {
        match self.meanwhile(database.execute_script(sql)).await? {
            Ok(()) => self.log.record(Event::LeasesExpired),
            Err(error) => self
                .log
                .doubt(&format!("`expire_leases` under [queue] failed: {error:#}")),
        }
        Ok(())
    }

    /// Only reports from before the query count, so each commit precedes its snapshot.
    pub async fn look_up_writes(
        &mut self,
        database: &Database,
        reported: Range<f64>,
    ) -> Result<()> {
        let (plan, tasks) = (self.plan, &self.log.story.tasks);
        let (writes, done) = tasks.reported_in(&reported);
        let mut writes = Believed::new(plan, writes, done);
        let believed = writes.ids().len() as u64;
        if believed == 0 {
            return Ok(());
        }
        let look_twice = async {
            writes.keep_missing(database, plan).await?;
            if !writes.ids().is_empty() {
                tokio::time::sleep(TIME_TO_COMMIT).await;
                writes.keep_missing(database, plan).await?;
            }
            anyhow::Ok(writes.ids())
        };
        // Once the agents are stopped, a turn of the loop would take them for newcomers.
        let answer = match self.log.story.stopping_agents {
            Some(_) => look_twice.await,
            None => self.meanwhile(look_twice).await?,
        };
        match answer {
            Ok(missing) => self.log.record(Event::Writes { believed, missing }),
            Err(error) => self.log.doubt(&format!("{error:#}")),
        }
        Ok(())
    }
}
