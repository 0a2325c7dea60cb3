//! `demote`: the sessions that are open are read-only until the fault lifts.

use anyhow::Result;

use super::preparations::Change;
use super::task::{Report, Task};
use crate::kernel::Resume;
use crate::observe::changes::demotion;
use crate::sandbox::ChangeKind;

pub async fn demote(task: Task<'_>) -> Result<()> {
    if task.connections.is_empty() {
        return Ok(());
    }
    let mut change = None;
    match begin(&task, &mut change).await {
        Err(error) => task.doubt(error),
        Ok(()) if task.fault.hold.is_some() => task.held().await,
        Ok(()) => task.lifted().await,
    }
    if let Some(change) = change
        && let Err(error) = change.undo().await
    {
        task.doubt(error);
    }
    Ok(())
}

async fn begin(task: &Task<'_>, change: &mut Option<Change>) -> Result<()> {
    let (session, name) = Change::open_session(task.dsn()?).await?;
    // Another run may have demoted the server since this one began.
    demotion::require_possible(&session).await?;
    for exempt in demotion::exempt(&session).await? {
        task.doubt(format!(
            "the sessions of {exempt} stayed writable, by a default_transaction_read_only of its own"
        ));
    }
    let kind = ChangeKind::Demotion;
    *change = Some(Change::record(
        task.plan,
        task.sandbox,
        &session,
        name,
        kind,
    )?);
    demotion::begin(&session).await?;
    task.report(Report::Struck(task.connections.clone()));
    task.report(Report::Hit(task.connections.clone()));
    task.report(Report::Live);
    task.report(Report::Resume(Resume::Fully));
    Ok(())
}
