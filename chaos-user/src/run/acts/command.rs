//! `command`: the user's `run`, and when the fault lifts their `undo`, exactly once.

use std::time::Duration;

use anyhow::{Context, Result};

use super::Blow;
use super::chore::Chore;
use crate::sandbox::{Nuisance, environment};

/// One that still runs after this, as a load generator does, is taken to be at work.
const TIME_TO_FAIL: Duration = Duration::from_secs(2);

pub async fn run(chore: Chore<'_>, run: &[String], undo: Option<&[String]>) -> Result<()> {
    let (sandbox, dsn) = (chore.sandbox, chore.dsn.as_ref());
    let undoing = undo.map(|undo| sandbox.promise_undo(undo, chore.folder, environment(dsn)));
    let undoing = undoing.transpose()?;
    let (mut nuisance, its_end) = sandbox.start_nuisance(run, chore.folder, dsn).await?;
    if let Err(error) = watch(&chore, &mut nuisance).await {
        chore.doubt(error);
    } else if undo.is_some() || chore.fault.every.is_none() {
        chore.lifted().await;
    }
    its_end.keep_aside().await?;
    if let Some(undoing) = undoing {
        let undone = undoing.keep_aside().await;
        undone.context("the rollback is incomplete: a fault's `undo`")?;
    }
    Ok(())
}

/// Until it ends, or the fault lifts.
async fn watch(chore: &Chore<'_>, nuisance: &mut Nuisance) -> Result<()> {
    let mut ends = std::pin::pin!(async {
        tokio::select! {
            biased;
            outcome = nuisance.ends() => outcome,
            () = chore.lifted() => Ok(()),
        }
    });
    let early = tokio::time::timeout(TIME_TO_FAIL, &mut ends).await;
    let has_ended = early.ok().transpose()?.is_some();
    chore.hit(|_| Blow::outside("the host"));
    chore.is_live();
    if has_ended { Ok(()) } else { ends.await }
}
