//! The demo's agents: two ways to write the same worker.

mod careful;
mod naive;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use tokio_postgres::{Client, Config, Error, NoTls};

pub const SCHEMA: &str = include_str!("schema.sql");
pub const EXECUTIONS_SQL: &str = "select task_id from effects";
/// It is asked several times a second, so it leaves out the thousands that are yet to be claimed.
pub const TASKS_SQL: &str = "select id, state, owner from tasks where state <> 'pending'";

const WORK: Duration = Duration::from_millis(20);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Style {
    Naive,
    Careful,
}

struct Agent {
    name: String,
    database: Config,
}

/// Works on the tasks at `DATABASE_URL` until a signal ends it.
pub fn agent_main(style: Style) -> ExitCode {
    let Err(error) = work(style);
    eprintln!("{error:#}");
    ExitCode::from(2)
}

fn work(style: Style) -> Result<std::convert::Infallible> {
    let url = std::env::var("DATABASE_URL").context("a built-in agent needs DATABASE_URL")?;
    let name =
        std::env::var("PGCHAOS_AGENT").unwrap_or_else(|_| format!("pid-{}", std::process::id()));
    let mut database: Config = url.parse().context("cannot read DATABASE_URL")?;
    database.application_name(&name);
    if style == Style::Careful {
        database.options(careful::BOUND_TRANSACTIONS);
    }
    let agent = Agent { name, database };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    match style {
        Style::Naive => runtime.block_on(naive::run(&agent)),
        Style::Careful => runtime.block_on(careful::run(&agent)),
    }
}

impl Agent {
    fn report(&self, event: &str, task: i64) {
        let correlation = format!("order-{task}");
        let line = json!({ "event": event, "task_id": task, "agent_id": self.name, "correlation_id": correlation });
        println!("{line}");
    }

    async fn connect(&self) -> Result<Client, Error> {
        let (client, connection) = self.database.connect(NoTls).await?;
        tokio::spawn(async {
            // Queries are told only "connection closed"; the cause arrives here.
            if let Err(error) = connection.await {
                eprintln!("{:#}", anyhow::Error::from(error));
            }
        });
        Ok(client)
    }
}
