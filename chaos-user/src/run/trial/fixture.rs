//! Gives each trial the same starting state.

use std::time::Duration;

use anyhow::Result;

use super::clones::Clones;
use crate::experiment::{Dsn, HealthCheck, Plan, Refusal, Server, Setup};
use crate::observe::Database;
use crate::sandbox::Sandbox;

const SETUP_LIMIT: Duration = Duration::from_secs(600);

#[expect(clippy::large_enum_variant, reason = "an exploration has one")]
pub enum Fixture {
    /// The setup ran once, in the database that a repro would use, and each trial gets a copy.
    Clones(Box<Clones>),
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
        Self::Clones(Box::new(Clones::of(original)))
    }
}
