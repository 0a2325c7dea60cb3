//! Gives each trial the same starting state.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::OnceCell;

use crate::experiment::{Dsn, HealthCheck, Plan, Refusal, Server, Setup};
use crate::observe::Database;
use crate::sandbox::Sandbox;

const SETUP_LIMIT: Duration = Duration::from_secs(600);
const TEMPLATE: &str = "pgchaos_template";
const CANNOT_COPY: &str = "cannot copy the database that the setup made";

pub enum Fixture {
    /// The setup ran once, in the database that a repro would use, and each trial gets a copy.
    Clones {
        original: Dsn,
        template: OnceCell<()>,
        made: Cell<u32>,
    },
    /// The user's server, or a disposable one for each trial. Each trial runs the setup, and pgchaos
    /// itself removes nothing.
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
        Self::Clones {
            original,
            template: OnceCell::new(),
            made: Cell::new(0),
        }
    }

    /// A fresh copy of the database that was set up, if there is one.
    pub async fn clone_database(&self) -> Result<Option<Dsn>> {
        let Self::Clones {
            original,
            template,
            made,
        } = self
        else {
            return Ok(None);
        };
        // Nobody may be connected to a database while it is copied. Django's tests connect to
        // `postgres` to make their own database, which they copy from `template1`.
        let make_template = async || {
            let mut elsewhere = original.clone();
            elsewhere.set("dbname", "template1");
            let sql =
                format!("create database {TEMPLATE} template postgres allow_connections false");
            Database::new(elsewhere).execute_script(&sql).await
        };
        template
            .get_or_try_init(make_template)
            .await
            .context(CANNOT_COPY)?;
        made.set(made.get() + 1);
        let name = format!("pgchaos_cell_{}", made.get());
        let steps = [
            format!("create database {name} template {TEMPLATE}"),
            // CREATE DATABASE leaves out what ALTER DATABASE … SET has done.
            format!(
                "insert into pg_db_role_setting
                 select clone.oid, setrole, setconfig
                 from pg_db_role_setting, pg_database clone, pg_database template
                 where setdatabase = template.oid
                   and template.datname = 'postgres' and clone.datname = '{name}'"
            ),
        ];
        let maintenance = Database::new(original.clone());
        for sql in steps {
            maintenance
                .execute_script(&sql)
                .await
                .context(CANNOT_COPY)?;
        }
        let mut clone = original.clone();
        clone.set("dbname", &name);
        Ok(Some(clone))
    }

    pub async fn drop_clone(&self, clone: &Dsn) {
        if let (Self::Clones { original, .. }, Some(name)) = (self, clone.get("dbname")) {
            let maintenance = Database::new(original.clone());
            // Django's tests leave theirs when their teardown fails.
            for name in [name.to_owned(), format!("test_{name}")] {
                let sql = format!("drop database if exists {name} with (force)");
                let _else_it_goes_with_the_server = maintenance.execute_script(&sql).await;
            }
        }
    }
}
