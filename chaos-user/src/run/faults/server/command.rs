//! `command`: the user's `run`, and when the fault lifts their `undo`, exactly once.

use std::time::Duration;

use anyhow::{Context, Result};

use super::task::{Report, Task};
use crate::sandbox::{Nuisance, environment};

/// One that still runs after this, as a load generator does, is taken to be at work.
const TIME_TO_FAIL: Duration = Duration::from_secs(2);

pub async fn run(task: Task<'_>, run: &[String], undo: Option<&[String]>) -> Result<()> {
    let (sandbox, dsn) = (task.sandbox, task.dsn.as_ref());
    let undoing = undo.map(|undo| sandbox.promise_undo(undo, task.folder, environment(dsn)));
    let undoing = undoing.transpose()?;
    let (mut nuisance, its_end) = sandbox.start_nuisance(run, task.folder, dsn).await?;
    if let Err(error) = watch(&task, &mut nuisance).await {
        task.doubt(error);
    } else if undo.is_some() || task.fault.every.is_none() {
        task.lifted().await;
    }
    its_end.keep_aside().await?;
    if let Some(undoing) = undoing {
        let undone = undoing.keep_aside().await;
        undone.context("the rollback is incomplete: a fault's `undo`")?;
    }
    Ok(())
}

/// Until it ends, or the fault lifts.
async fn watch(task: &Task<'_>, nuisance: &mut Nuisance) -> Result<()> {
    let mut ends = std::pin::pin!(async {
        tokio::select! {
            biased;
            outcome = nuisance.ends() => outcome,
            () = task.lifted() => Ok(()),
        }
    });
    let early = tokio::time::timeout(TIME_TO_FAIL, &mut ends).await;
    let has_ended = early.ok().transpose()?.is_some();
    task.report(Report::HitOutside("the host"));
    task.report(Report::Live);
    if has_ended { Ok(()) } else { ends.await }
}
