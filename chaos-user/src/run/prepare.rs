//! Gets the database ready: the disposable server, the setup, and a first try of the queries.

use std::time::Duration;

use anyhow::{Context, Result};

use super::evidence;
use super::log::Log;
use crate::experiment::{Dsn, Plan, Refusal, Selector, Server, Setup};
use crate::history::{Event, Phase};
use crate::observe::Database;
use crate::sandbox::Sandbox;

const SETUP_LIMIT: Duration = Duration::from_secs(600);

/// Gives the port that the agents use, and how pgchaos itself gets in.
pub async fn prepare_database(
    plan: &Plan,
    sandbox: &Sandbox,
    log: &mut Log,
) -> Result<(u16, Option<Dsn>)> {
    let started = if let Selector::Command(started) = &plan.target.selector {
        started.count
    } else {
        0
    };
    let (port, dsn) = match &plan.postgres.server {
        Server::Existing { port, dsn } => (*port, dsn.clone()),
        Server::Disposable => {
            let server = sandbox.start_postgres(started).await?;
            server
                .dsn
                .get("password")
                .into_iter()
                .for_each(|password| log.keep_secret(password));
            log.record(Event::ServerStarted {
                pid: server.pid,
                port: server.port,
            });
            log.flush();
            (server.port, Some(server.dsn))
        }
    };
    let refused = |error: anyhow::Error| Refusal(format!("{error:#}"));
    let database = dsn.clone().map(Database::new);
    let set_up = match (&plan.postgres.setup, &database) {
        (Some(Setup::Sql(sql)), Some(database)) => database.execute_script(sql).await,
        (Some(Setup::Command(argv)), _) => {
            sandbox
                .run_command(argv, &plan.folder, dsn.as_ref(), SETUP_LIMIT)
                .await
        }
        _ => Ok(()),
    };
    set_up.context("the setup failed").map_err(refused)?;
    if let Some(database) = &database {
        let mut errors = evidence::rehearse(database, plan).await;
        for answer in evidence::gather(database, plan, Phase::Before).await {
            errors.extend(
                answer
                    .map(|event| log.record(evidence::scrubbed(event, log)))
                    .err(),
            );
        }
        // Agents that are yet to start may make their own tables.
        let mut errors = errors
            .into_iter()
            .filter(|error| started == 0 || !Database::lacks_table(error));
        errors.next().map_or(Ok(()), |error| Err(refused(error)))?;
    }
    Ok((port, dsn))
}
