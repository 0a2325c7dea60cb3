//! Gets the database ready: the disposable server, the setup, and a first try of the queries.

use std::time::Duration;

use anyhow::{Context, Result};

use super::evidence;
use super::log::Log;
use crate::experiment::{Dsn, Plan, Refusal, Selector, Server, Setup};
use crate::history::{Event, Phase};
use crate::observe::{Database, SetupServer, pin_server};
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
            let server = sandbox.postgres.start(started).await?;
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
    let mut dsn = pinned(dsn).await;
    if let Some(setup) = &plan.postgres.setup {
        let done = set_up(setup, plan, dsn.as_ref(), sandbox).await;
        done.context("the setup failed").map_err(refused)?;
        // The setup may be what starts the server.
        dsn = pinned(dsn).await;
    }
    if let Some(dsn) = &dsn
        && let Some(server) = dsn.pinned()
        && dsn.has_several_ports()
        && server.port != port
    {
        log.note(&format!(
            "the dsn leads to {server}, and the faults are on port {port}; choose with `port`"
        ));
    }
    if let Some(database) = &dsn.clone().map(Database::new) {
        let mut errors = evidence::rehearse(database, plan).await;
        for answer in evidence::gather(database, plan, Phase::Before, Duration::ZERO).await {
            errors.extend(answer.map(|event| log.take(event)).err());
        }
        // Agents that are yet to start may make their own tables.
        let mut errors = errors
            .into_iter()
            .filter(|error| started == 0 || !Database::lacks_table(error));
        errors.next().map_or(Ok(()), |error| Err(refused(error)))?;
    }
    Ok((port, dsn))
}

async fn pinned(dsn: Option<Dsn>) -> Option<Dsn> {
    match dsn? {
        dsn if dsn.pinned().is_some() => Some(dsn),
        dsn => Some(pin_server(&dsn).await),
    }
}

async fn set_up(setup: &Setup, plan: &Plan, dsn: Option<&Dsn>, sandbox: &Sandbox) -> Result<()> {
    let server = match dsn {
        Some(dsn) => Some(SetupServer::find(dsn).await?),
        None => None,
    };
    match (setup, server.as_ref().map(|server| &server.dsn)) {
        (Setup::Sql(sql), Some(dsn)) => Database::new(dsn.clone()).execute_script(sql).await?,
        (Setup::Sql(_), None) => {}
        (Setup::Command(argv), dsn) => {
            let running = sandbox.runner.run(argv, &plan.folder, dsn, SETUP_LIMIT);
            running.await?;
        }
    }
    match server {
        Some(server) => server.wait_for_replay().await,
        None => Ok(()),
    }
}
