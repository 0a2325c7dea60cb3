//! Copies of the database that the setup made on the disposable server, one for each trial.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::OnceCell;

use crate::experiment::Dsn;
use crate::observe::{OBSERVER, Session};

const TEMPLATE: &str = "pgchaos_template";
const COPY_LIMIT: Duration = Duration::from_secs(600);

pub struct Clones {
    original: Dsn,
    /// Once the template is made: the clause that chooses the cheapest way to copy it.
    strategy: OnceCell<&'static str>,
    made: Cell<u32>,
    /// A new backend costs as much as its statement here.
    idle: RefCell<Vec<Session>>,
}

impl Clones {
    pub fn of(original: Dsn) -> Self {
        Self {
            original,
            strategy: OnceCell::new(),
            made: Cell::new(0),
            idle: RefCell::default(),
        }
    }

    pub async fn make(&self) -> Result<Dsn> {
        self.made.set(self.made.get() + 1);
        let name = format!("pgchaos_cell_{}", self.made.get());
        let copy = async {
            let strategy = self
                .strategy
                .get_or_try_init(|| self.make_template())
                .await?;
            // CREATE DATABASE leaves out what ALTER DATABASE … SET has done.
            let settings = format!(
                "insert into pg_db_role_setting
                 select clone.oid, setrole, setconfig
                 from pg_db_role_setting, pg_database clone, pg_database template
                 where setdatabase = template.oid
                   and template.datname = 'postgres' and clone.datname = '{name}'"
            );
            self.run([
                format!("create database {name} template {TEMPLATE} {strategy}"),
                settings,
            ])
            .await
        };
        (copy.await).context("cannot copy the database that the setup made")?;
        let mut clone = self.original.clone();
        clone.set("dbname", &name);
        Ok(clone)
    }

    pub async fn remove(&self, clone: &Dsn) {
        let name = clone.get("dbname").unwrap_or_default();
        // Django's tests leave theirs when their teardown fails.
        let drops =
            ["", "test_"].map(|it| format!("drop database if exists {it}{name} with (force)"));
        let _else_they_go_with_the_server = self.run(drops).await;
    }

    /// Nobody may be connected to a database while it is copied. Django's tests connect to
    /// `postgres` to make their own database, which they copy from `template1`.
    async fn make_template(&self) -> Result<&'static str> {
        let mut elsewhere = self.original.clone();
        elsewhere.set("dbname", "template1");
        let session = open(&elsewhere).await?;
        // Postgres 15 made a dearer way the default, to spare a checkpoint. With no fsync, that is cheap.
        let has_choice = session
            .holds("current_setting('server_version_num')::int >= 150000")
            .await?;
        let strategy = if has_choice { "strategy file_copy" } else { "" };
        let sql = format!(
            "create database {TEMPLATE} template postgres allow_connections false {strategy}"
        );
        session.run_within(&sql, COPY_LIMIT).await?;
        Ok(strategy)
    }

    async fn run(&self, statements: [String; 2]) -> Result<()> {
        let idle = self.idle.borrow_mut().pop();
        let session = match idle.filter(|it| !it.is_closed()) {
            Some(session) => session,
            None => open(&self.original).await?,
        };
        for sql in statements {
            session.run_within(&sql, COPY_LIMIT).await?;
        }
        self.idle.borrow_mut().push(session);
        Ok(())
    }
}

/// Under the observer's name, so that no check takes it for an agent's.
async fn open(dsn: &Dsn) -> Result<Session> {
    let session = Session::open(dsn, OBSERVER).await?;
    let settings = format!("set statement_timeout = {}", COPY_LIMIT.as_millis());
    session.run(&settings).await?;
    Ok(session)
}
