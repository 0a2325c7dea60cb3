//! `pgchaos hold-slots`, which is the `exhaust` fault. It is a process of its own, so that the
//! guardian can free the slots by killing it.
//!
//! It reads the dsn from its input, and prints one line: [`FULL`], or why it gave up.

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::join_all;

use super::connect::{Connection, connect};
use crate::experiment::Dsn;

pub const FULL: &str = "full";
const AT_ONCE: usize = 8;
/// A pooler admits clients almost without end.
const MOST_SLOTS: usize = 20_000;
/// Each look for a freed slot costs the server a process and a line in its log.
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);

pub async fn hold_slots_main() -> Result<u8> {
    let mut url = String::new();
    std::io::stdin().read_line(&mut url)?;
    let dsn = Dsn::parse(url.trim_end())?;
    // Should the guardian have died too, the end of the input tells that pgchaos has.
    std::thread::spawn(|| {
        let _either_way = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        std::process::exit(0)
    });
    let mut held = Vec::new();
    // Of several that come at once, more are turned away than need be.
    let filled = match fill(&dsn, &mut held, AT_ONCE).await {
        Ok(()) => fill(&dsn, &mut held, 1).await,
        failure => failure,
    };
    if let Err(error) = filled {
        writeln!(
            std::io::stdout(),
            "{}",
            format!("{error:#}").replace('\n', " ")
        )?;
        return Ok(1);
    }
    writeln!(std::io::stdout(), "{FULL}")?;
    loop {
        tokio::time::sleep(BETWEEN_LOOKS).await;
        held.retain(|connection| !connection.client.is_closed());
        let _the_server_may_come_back = fill(&dsn, &mut held, 1).await;
    }
}

/// Connects until the server says that there is no room.
async fn fill(dsn: &Dsn, held: &mut Vec<Connection>, at_once: usize) -> Result<()> {
    while held.len() < MOST_SLOTS {
        let mut refusal = None;
        for attempt in join_all((0..at_once).map(|_| connect(dsn))).await {
            match attempt {
                Ok(connection) => held.push(connection),
                Err(error) => refusal = Some(error),
            }
        }
        match refusal {
            Some(error) if format!("{error:#}").contains("(53300)") => return Ok(()),
            Some(error) => return Err(error),
            None => {}
        }
    }
    bail!("the server still had room after {MOST_SLOTS} connections; does the dsn name a pooler?")
}
