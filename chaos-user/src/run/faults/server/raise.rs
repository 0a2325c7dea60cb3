//! `error` with `severity = "error"`: the backend of the paused connection raises it.

use anyhow::Result;

use super::backends::{self, CLIENTS};
use super::preparations::error_of;
use super::task::{Report, Task};
use crate::experiment::When;
use crate::kernel::Resume;

pub async fn raise(task: Task<'_>) -> Result<()> {
    if let Err(error) = try_to_raise(&task).await {
        task.doubt(error);
    }
    Ok(())
}

async fn try_to_raise(task: &Task<'_>) -> Result<()> {
    let any = task.preparations.triggers(None).await?;
    let Some(backend) = backends::find(task, any.session.run(CLIENTS).await?).pop() else {
        return Ok(());
    };
    let triggers = task.preparations.triggers(Some(&backend.database));
    let (triggers, error) = (triggers.await?, error_of(task.plan, task.index));
    let armed = triggers
        .arm(&error.expect("the fault raises one"), backend.pid)
        .await?;
    // Its reply stays withheld, so that the agent can send nothing else while the backend is armed.
    task.report(Report::Resume(Resume::RequestsOnly));
    let is_reached = tokio::select! {
        biased;
        is_reached = armed.is_reached() => is_reached,
        () = task.lifted() => Ok(false),
    };
    if let Ok(true) = is_reached {
        task.report(Report::Struck(vec![backend.connection.clone()]));
        task.report(Report::Hit(vec![backend.connection]));
        // The backend waits, and then its error need not be sent twice.
        task.report(Report::Resume(Resume::Fully));
    }
    armed.release().await?;
    if !is_reached? {
        let what = match task.fault.trigger.when {
            When::BeforeCommit => "a commit whose transaction wrote to no table that has",
            _ => "a statement that uses no table that has",
        };
        task.note(format!(
            "fault {} let some matches pass, and did not count them as firings: the server cannot raise an error at {what} pgchaos's trigger",
            task.index + 1
        ));
    }
    Ok(())
}
