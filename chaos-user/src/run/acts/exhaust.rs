//! `exhaust`: a helper takes every connection slot that is free, or comes free.

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Child;

use super::Blow;
use super::chore::Chore;
use super::restart::SERVER;
use crate::observe::FULL;

pub async fn exhaust(chore: Chore<'_>) -> Result<()> {
    let (mut helper, its_end) = chore.sandbox.start_own_nuisance("hold-slots").await?;
    tokio::select! {
        biased;
        () = chore.lifted() => {}
        Err(error) = keep_full(&chore, &mut helper) => chore.doubt(error),
    }
    its_end.keep_aside().await?;
    helper.wait().await?;
    Ok(())
}

/// Returns only if the helper gives up.
async fn keep_full(chore: &Chore<'_>, helper: &mut Child) -> Result<()> {
    let url = chore
        .dsn
        .as_ref()
        .context("there is no dsn")?
        .url_with_password();
    let (mut input, output) = helper
        .stdin
        .take()
        .zip(helper.stdout.take())
        .context("no pipes")?;
    // On a pipe, since anyone can read a command line.
    input.write_all(format!("{url}\n").as_bytes()).await?;
    let said = BufReader::new(output)
        .lines()
        .next_line()
        .await?
        .unwrap_or_default();
    ensure!(said == FULL, "the slots could not be taken: {said}");
    chore.hit(|_| Blow::outside(SERVER));
    chore.is_live();
    let status = helper.wait().await?;
    anyhow::bail!("the process that held the slots ended too soon ({status})")
}
