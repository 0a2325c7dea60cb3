//! Asks the database what the checks need to know, before the faults and after them.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::join_all;

use crate::experiment::{Dsn, Plan};
use crate::history::{Event, Phase};
use crate::observe::{
    Believed, Database, Survey, TaskTable, check_invariant, count_executions, live_owners,
};
use crate::sandbox::{CommandFailed, Sandbox};

/// `patience` is how long a row of `no_rows` must stay, to be more than work in progress.
pub async fn gather(
    database: &Database,
    plan: &Plan,
    phase: Phase,
    patience: Duration,
) -> Vec<Result<Event>> {
    let invariants = plan.expect.no_rows.iter();
    let mut answers =
        join_all(invariants.map(|sql| check_invariant(database, sql, phase, patience))).await;
    if let Some(sql) = plan.queue.as_ref().and_then(|it| it.executions.as_ref()) {
        answers.insert(0, count_executions(database, sql, phase).await);
    }
    answers
}

/// Tries the queries that are first needed later, so that a mistake in one costs no run.
pub async fn rehearse(database: &Database, plan: &Plan) -> Vec<anyhow::Error> {
    let (queue, mut errors) = (plan.queue.clone().unwrap_or_default(), Vec::new());
    if let Some(sql) = &queue.tasks {
        errors.extend(TaskTable::read(database, sql).await.err());
    }
    if let Some(sql) = &queue.live_owners {
        errors.extend(live_owners(database, sql).await.err());
    }
    if let Some(sql) = &plan.events.writes {
        errors.extend(
            database
                .rows(sql, 0)
                .await
                .context("the query `writes` under [events] failed")
                .err(),
        );
    }
    errors
}

/// The queries after the rollback. Each gives what it adds to the history: nothing without a dsn,
/// and a doubt for an error.
#[derive(Clone)]
pub struct Queries<'run> {
    plan: &'run Plan,
    dsn: Option<Dsn>,
    database: Option<Rc<Database>>,
}

impl<'run> Queries<'run> {
    pub fn new(plan: &'run Plan, dsn: Option<Dsn>) -> Self {
        Self {
            plan,
            database: dsn.clone().map(Database::new).map(Rc::new),
            dsn,
        }
    }

    /// With no `[queue]`, the presets of the queues that the database holds say how.
    pub async fn expire_leases(self) -> Vec<Event> {
        let Some(database) = self.database else {
            return Vec::new();
        };
        let expire = async {
            if let Some(queue) = &self.plan.queue {
                let Some(sql) = &queue.expire_leases else {
                    return Ok(Vec::new());
                };
                let ran = database.execute_script(sql).await;
                ran.context("`expire_leases` under [queue] failed")?;
                return Ok(vec![Event::LeasesExpired]);
            }
            let mut events = Vec::new();
            for found in Survey::of(&database).await?.queues {
                let (name, queue) = (
                    &found.preset.name,
                    found.preset.queue(found.schema.as_deref()),
                );
                let Some(sql) = &queue.expire_leases else {
                    continue;
                };
                let ran = database.execute_script(sql).await;
                ran.with_context(|| format!("cannot expire the leases of {name}"))?;
                let lease = queue
                    .lease
                    .map(|it| format!(" after {}", humantime::format_duration(it)));
                let text = format!(
                    "pgchaos expired the leases of {name}, which would have run out{}",
                    lease.unwrap_or_default()
                );
                events.extend([Event::LeasesExpired, Event::Note { text }]);
            }
            Ok(events)
        };
        expire
            .await
            .unwrap_or_else(|error| vec![or_doubt(Err(error))])
    }

    pub async fn run_check(self, sandbox: &Sandbox) -> Vec<Event> {
        const LIMIT: Duration = Duration::from_secs(300);
        let Some(argv) = &self.plan.expect.command else {
            return Vec::new();
        };
        let ran = sandbox
            .runner
            .run(argv, &self.plan.folder, self.dsn.as_ref(), LIMIT)
            .await;
        // A command that could not start, or did not end, has given no answer.
        let failure = match ran {
            Ok(()) => Ok(None),
            Err(error) if error.is::<CommandFailed>() => Ok(Some(error.to_string())),
            Err(error) => Err(error.context("`command` under [expect] gave no answer")),
        };
        vec![or_doubt(failure.map(|failure| Event::Checked { failure }))]
    }

    pub async fn ask_last(self, patience: Duration) -> Vec<Event> {
        let Some(database) = self.database else {
            return Vec::new();
        };
        let answers = gather(&database, self.plan, Phase::After, patience).await;
        answers.into_iter().map(or_doubt).collect()
    }

    /// The ids were reported before the query, so each commit precedes its snapshot.
    pub async fn look_up(self, (writes, tasks): (Vec<String>, Vec<String>)) -> Vec<Event> {
        /// Some agents report a task as done just before they say so to the database.
        const TIME_TO_COMMIT: Duration = Duration::from_secs(1);
        let mut writes = Believed::new(self.plan, writes, tasks);
        let believed = writes.ids().len() as u64;
        let Some(database) = self.database.filter(|_| believed > 0) else {
            return Vec::new();
        };
        let look_twice = async {
            writes.keep_missing(&database, self.plan).await?;
            if !writes.ids().is_empty() {
                tokio::time::sleep(TIME_TO_COMMIT).await;
                writes.keep_missing(&database, self.plan).await?;
            }
            Ok(Event::Writes {
                believed,
                missing: writes.ids(),
            })
        };
        vec![or_doubt(look_twice.await)]
    }
}

fn or_doubt(answer: Result<Event>) -> Event {
    answer.unwrap_or_else(|error| Event::Doubt {
        text: format!("{error:#}"),
    })
}
