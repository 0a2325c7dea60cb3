//! `exhaust`: a helper takes every connection slot that is free, or comes free.

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Child;

use super::Blow;
use super::chore::Chore;
use super::restart::SERVER;
use crate::history::counted;
use crate::observe::Filled;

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
    let dsn = chore.dsn.as_ref().context("there is no dsn")?.export();
    let (mut input, output) = helper
        .stdin
        .take()
        .zip(helper.stdout.take())
        .context("no pipes")?;
    // On a pipe, since anyone can read a command line.
    input.write_all(format!("{dsn}\n").as_bytes()).await?;
    let said = BufReader::new(output)
        .lines()
        .next_line()
        .await?
        .unwrap_or_default();
    match serde_json::from_str(&said).context("the process that takes the slots has failed")? {
        Filled::Server => chore.hit(|_| Blow::outside(SERVER)),
        // The agents may be under the same limit, and then they are turned away all the same.
        Filled::Limit { said, held } => {
            let text = format!(
                "exhaust did not fill the server: after {}, Postgres said: {said}. It fires only if an agent is turned away by the same limit; to take every slot, give a dsn whose role has no connection limit and may use another database",
                counted(held as u64, "connection")
            );
            chore.tell(move |session| {
                session.log.note(&text);
                Ok(())
            });
            chore.expect_hits();
        }
        Filled::GaveUp(cause) => {
            bail!("the slots could not be taken: {}", cause.replace('\n', " "))
        }
    }
    chore.is_live();
    let status = helper.wait().await?;
    bail!("the process that held the slots ended too soon ({status})")
}
