//! Asks the database what the checks need to know, before the faults and after them.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::join_all;

use crate::experiment::{Dsn, Plan};
use crate::history::{Event, Phase};
use crate::observe::{
    Believed, Database, TaskTable, check_invariant, count_executions, live_owners,
};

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
    database: Option<Rc<Database>>,
}

impl<'run> Queries<'run> {
    pub fn new(plan: &'run Plan, dsn: Option<Dsn>) -> Self {
        Self {
            plan,
            database: dsn.map(Database::new).map(Rc::new),
        }
    }

    pub async fn expire_leases(self) -> Vec<Event> {
        let sql = self
            .plan
            .queue
            .as_ref()
            .and_then(|it| it.expire_leases.as_deref());
        let Some((database, sql)) = self.database.zip(sql) else {
            return Vec::new();
        };
        let ran = database
            .execute_script(sql)
            .await
            .map(|()| Event::LeasesExpired);
        vec![or_doubt(
            ran.context("`expire_leases` under [queue] failed"),
        )]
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
