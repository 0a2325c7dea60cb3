//! Gives each trial the same starting state.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::experiment::{Dsn, HealthCheck, Plan, Refusal, Server, Setup};
use crate::observe::Database;
use crate::sandbox::Sandbox;

const SETUP_LIMIT: Duration = Duration::from_secs(600);

pub enum Fixture {
    /// The setup ran once, in the database that a repro would use, and each trial gets a copy.
    Clones { original: Dsn, made: Cell<u32> },
    /// The user's server. Each trial runs the setup, and pgchaos itself removes nothing.
    Own(Option<Dsn>),
}

impl Fixture {
    /// Why trials must take turns, if they must.
    pub fn shared_resource(plan: &Plan) -> Option<&'static str> {
        let probe = plan.health.as_ref().map(|health| &health.probe);
        if plan.postgres.server != Server::Disposable {
            Some("your database")
        } else if !plan.events.files.is_empty() {
            Some("the files under [events]")
        } else if matches!(probe, Some(HealthCheck::Http(_) | HealthCheck::Command(_))) {
            Some("what [health] tests")
        } else {
            None
        }
    }

    /// `agents` is how many may be connected at once.
    pub async fn prepare(plan: &Plan, agents: u32, sandbox: &Sandbox) -> Result<Self> {
        if let Server::Existing { dsn, .. } = &plan.postgres.server {
            return Ok(Self::Own(dsn.clone()));
        }
        let original = sandbox.postgres.start(agents).await?.dsn;
        let set_up = match &plan.postgres.setup {
            Some(Setup::Sql(sql)) => Database::new(original.clone()).execute_script(sql).await,
            Some(Setup::Command(argv)) => {
                sandbox
                    .runner
                    .run(argv, &plan.folder, Some(&original), SETUP_LIMIT)
                    .await
            }
            None => Ok(()),
        };
        set_up.map_err(|error| Refusal(format!("the setup failed: {error:#}")))?;
        Ok(Self::clones_of(original))
    }

    /// `original` is the disposable server's own database, to which nobody is connected.
    pub fn clones_of(original: Dsn) -> Self {
        let made = Cell::new(0);
        Self::Clones { original, made }
    }

    /// A fresh copy of the database that was set up, if there is one.
    pub async fn clone_database(&self) -> Result<Option<Dsn>> {
        let Self::Clones { original, made } = self else {
            return Ok(None);
        };
        made.set(made.get() + 1);
        let name = format!("pgchaos_cell_{}", made.get());
        let steps = [
            format!("create database {name} template postgres"),
            // CREATE DATABASE leaves out what ALTER DATABASE … SET has done.
            format!(
                "insert into pg_db_role_setting
                 select clone.oid, setrole, setconfig
                 from pg_db_role_setting, pg_database clone, pg_database template
                 where setdatabase = template.oid
                   and template.datname = 'postgres' and clone.datname = '{name}'"
            ),
        ];
        for sql in steps {
            let done = maintenance_database(original).execute_script(&sql).await;
            done.context("cannot copy the database that the setup made")?;
        }
        let mut clone = original.clone();
        clone.set("dbname", &name);
        Ok(Some(clone))
    }

    pub async fn drop_clone(&self, clone: &Dsn) {
        if let (Self::Clones { original, .. }, Some(name)) = (self, clone.get("dbname")) {
            let sql = format!("drop database {name} with (force)");
            let _else_it_goes_with_the_server =
                maintenance_database(original).execute_script(&sql).await;
        }
    }
}

/// Nobody may be connected to a database while it is copied.
fn maintenance_database(original: &Dsn) -> Database {
    let mut dsn = original.clone();
    dsn.set("dbname", "template1");
    Database::new(dsn)
}
