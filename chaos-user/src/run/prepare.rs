//! Gets the database ready: the disposable server, the setup, a first try of the queries, and the references.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use super::faults::require_privileges;
use super::log::Log;
use super::references::{Snapshots, check_test, make_references};
use super::{Comparing, Fixture, Signals, evidence};
use crate::experiment::{Dsn, Plan, Refusal, Selector, Server, Setup};
use crate::history::{Event, Phase};
use crate::observe::{Database, SetupServer, pin_server};
use crate::sandbox::Sandbox;

const SETUP_LIMIT: Duration = Duration::from_secs(600);

pub struct Prepared {
    /// With the defaults that depend on what the references showed.
    pub plan: Plan,
    pub comparing: Comparing,
    /// The one that the agents use.
    pub port: u16,
    /// How pgchaos itself gets in.
    pub dsn: Option<Dsn>,
}

impl Prepared {
    pub fn snapshots(&self) -> Snapshots<'_> {
        Snapshots {
            plan: &self.plan,
            comparing: &self.comparing,
            dsn: self.dsn.as_ref(),
        }
    }
}

/// `None` if the run cannot go on. The history then says why.
pub async fn prepare(
    plan: &Plan,
    mut comparing: Comparing,
    out: Option<&Path>,
    sandbox: &Sandbox,
    log: &mut Log,
    signals: &mut Signals,
) -> Result<Option<Prepared>> {
    if plan.target.selector.test().is_some()
        && matches!(comparing, Comparing::Alone)
        && !check_test(plan, out, sandbox, log, signals).await?
    {
        return Ok(None);
    }
    let lacks_references = plan.compare.is_some() && matches!(comparing, Comparing::Alone);
    // The user's database is set up anew for each run, so the references come before this one's setup.
    let own = plan.postgres.server.dsn().filter(|_| lacks_references);
    if let Some(dsn) = own {
        let fixture = Fixture::Own(Some(dsn.clone()));
        let Some(made) = make_references((plan, &fixture), out, sandbox, log, signals).await?
        else {
            return Ok(None);
        };
        comparing = Comparing::With(Box::new(made));
    }
    let (port, dsn) = tokio::select! {
        prepared = prepare_database(plan, sandbox, log) => prepared?,
        signal = signals.next() => {
            log.record(Event::Interrupted { signal: signal.to_string() });
            return Ok(None);
        }
    };
    if let Some(dsn) = dsn.as_ref().filter(|_| lacks_references && own.is_none()) {
        let fixture = Fixture::clones_of(dsn.clone());
        let Some(made) = make_references((plan, &fixture), out, sandbox, log, signals).await?
        else {
            return Ok(None);
        };
        comparing = Comparing::With(Box::new(made));
    }
    comparing.events().into_iter().for_each(|it| log.record(it));
    let prepared = Prepared {
        plan: comparing.suited(plan),
        comparing,
        port,
        dsn,
    };
    prepared.snapshots().take_at_the_start().await?;
    Ok(Some(prepared))
}

async fn prepare_database(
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
    if let Some(dsn) = &dsn {
        require_privileges(plan, dsn).await.map_err(refused)?;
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
