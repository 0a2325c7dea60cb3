//! `command`: the user's `run`, and when the fault lifts their `undo`, exactly once.

use std::time::Duration;

use anyhow::{Context, Result};

use super::task::{Report, Task};
use crate::sandbox::StartedCommand;

/// One that still runs after this, as a load generator does, is assumed to be working.
const TIME_TO_FAIL: Duration = Duration::from_secs(2);

pub async fn run(task: Task<'_>, run: &[String], undo: Option<&[String]>) -> Result<()> {
    let undoing = undo.map(|undo| task.sandbox.undo_commands.register(task.call(undo)));
    let undoing = undoing.transpose()?;
    let (mut process, guard) = task.sandbox.fault_processes.start(task.call(run)).await?;
    if let Err(error) = watch(&task, &mut process).await {
        task.doubt(error);
    } else if undo.is_some() || task.fault.every.is_none() {
        task.lifted().await;
    }
    guard.undo().await?;
    if let Some(undoing) = undoing {
        let undone = undoing.undo().await;
        undone.context("the rollback is incomplete: a fault's `undo`")?;
    }
    Ok(())
}

/// Until it ends, or the fault lifts.
async fn watch(task: &Task<'_>, process: &mut StartedCommand) -> Result<()> {
    let mut ends = std::pin::pin!(async {
        tokio::select! {
            biased;
            outcome = process.wait(Duration::MAX) => outcome,
            () = task.lifted() => Ok(()),
        }
    });
    let early = tokio::time::timeout(TIME_TO_FAIL, &mut ends).await;
    let has_ended = early.ok().transpose()?.is_some();
    task.report(Report::HitOutside("the host"));
    task.report(Report::Live);
    if has_ended { Ok(()) } else { ends.await }
}
