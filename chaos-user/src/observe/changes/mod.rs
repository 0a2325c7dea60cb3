//! The SQL by which faults change a server, and by which that is taken back.

pub mod demotion;
pub mod triggers;

use anyhow::{Context, Result};

use super::Session;
use super::database::literal;
use crate::experiment::Dsn;
use crate::sandbox::{ChangeKind, ServerChange};

/// The comparison leaves out what has such a name.
pub fn new_name() -> String {
    format!("pgchaos_fault_{:08x}", fastrand::u32(..))
}

/// It succeeds too if the change was never made, or has been undone.
pub async fn undo(change: &ServerChange) -> Result<()> {
    let (dsn, name) = (Dsn::import(&change.dsn)?, &change.name);
    let undoing = async {
        let session = match Session::open(&dsn, "pgchaos-undo").await {
            // A test suite's database goes with its triggers.
            Err(error) if change.kind == ChangeKind::Triggers && has_code(&error, "3D000") => {
                return Ok(());
            }
            session => session?,
        };
        session.stay_writable().await?;
        // The session of a pgchaos that is dead or stopped may be making the change just now.
        session
            .wait_until(&format!(
                "count(pg_terminate_backend(pid)) = 0 from pg_stat_activity
                 where application_name = {} and datname = current_database()",
                literal(name)
            ))
            .await?;
        match change.kind {
            ChangeKind::Triggers => triggers::remove(&session, name).await,
            ChangeKind::Demotion => demotion::end(&session).await,
        }
    };
    undoing.await.with_context(|| match change.kind {
        ChangeKind::Triggers => format!(
            "the triggers of an `error` are still on {dsn}, where they raise nothing; `drop schema {name} cascade` removes them"
        ),
        ChangeKind::Demotion => format!(
            "{dsn} may still be demoted; to end that, run: {}",
            demotion::BY_HAND
        ),
    })
}

/// `pgchaos undo-on-server`. It reads a [`ServerChange`], and prints why it failed if it did.
pub async fn undo_main() -> Result<u8> {
    let undone = undo(&serde_json::from_reader(std::io::stdin())?).await;
    let failure = undone.err().inspect(|error| println!("{error:#}"));
    Ok(failure.is_some().into())
}

fn has_code(error: &anyhow::Error, sqlstate: &str) -> bool {
    format!("{error:#}").contains(&format!("({sqlstate})"))
}
