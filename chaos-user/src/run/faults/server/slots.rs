//! `exhaust`: a helper takes every connection slot that is free, or comes free.

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Child;

use super::restart::SERVER;
use super::task::{Report, Task};
use crate::history::counted;
use crate::observe::Filled;

pub async fn hold(task: Task<'_>) -> Result<()> {
    let (mut helper, guard) = task.sandbox.fault_processes.start_own("hold-slots").await?;
    tokio::select! {
        biased;
        () = task.lifted() => {}
        Err(error) = keep_full(&task, &mut helper) => task.doubt(error),
    }
    guard.undo().await?;
    helper.wait().await?;
    Ok(())
}

/// Returns only if the helper gives up.
async fn keep_full(task: &Task<'_>, helper: &mut Child) -> Result<()> {
    let dsn = task.dsn()?.export();
    let pipes = helper.stdin.take().zip(helper.stdout.take());
    let (mut input, output) = pipes.context("no pipes")?;
    // On a pipe, since anyone can read a command line.
    input.write_all(format!("{dsn}\n").as_bytes()).await?;
    let mut line = String::new();
    BufReader::new(output).read_line(&mut line).await?;
    match serde_json::from_str(&line).context("the process that takes the slots has failed")? {
        Filled::Server => task.report(Report::HitOutside(SERVER)),
        // The agents may be under the same limit, and then they are turned away all the same.
        Filled::Limit { said, held } => {
            let held = counted(held as u64, "connection");
            task.note(format!(
                "exhaust did not fill the server: after {held}, Postgres said: {said}. It fires only if an agent is turned away by the same limit; to take every slot, give a dsn whose role has no connection limit and may use another database"
            ));
            task.report(Report::ExpectHits);
        }
        Filled::GaveUp(cause) => {
            bail!("the slots could not be taken: {}", cause.replace('\n', " "))
        }
    }
    task.report(Report::Live);
    let status = helper.wait().await?;
    bail!("the process that held the slots ended too soon ({status})")
}
