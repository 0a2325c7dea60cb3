//! `pgchaos hold-slots`, which is the `exhaust` fault. It is a process of its own, so that the
//! guardian can free the slots by killing it.
//!
//! It reads the dsn from its input, and prints one line: a [`Filled`].

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio_postgres::error::SqlState;

use super::Database;
use super::connect::{CannotConnect, Connection, connect};
use crate::experiment::Dsn;

const AT_ONCE: usize = 8;
/// A pooler admits clients almost without end.
const MOST_SLOTS: usize = 20_000;
/// Each look for a freed slot costs the server a process and a line in its log.
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);
/// Those without a limit come first. A session in a template would block CREATE DATABASE.
const OTHER_DATABASES: &str = "select datname from pg_catalog.pg_database \
    where datallowconn and not datistemplate and datname <> current_database() \
    and has_database_privilege(oid, 'connect') order by datconnlimit <> -1, oid";

/// How far the slots were taken.
#[derive(Serialize, Deserialize)]
pub enum Filled {
    /// The server has no slot left.
    Server,
    /// A CONNECTION LIMIT came first, which holds back only some clients.
    Limit {
        said: String,
        held: usize,
    },
    GaveUp(String),
}

/// Whose limit a 53300 speaks of. The server's words are kept for the latter two.
enum Full {
    Server,
    Role(String),
    Database(String),
}

pub async fn hold_slots_main() -> Result<u8> {
    let mut exported = String::new();
    std::io::stdin().read_line(&mut exported)?;
    let dsn = Dsn::import(&exported)?;
    // Should the guardian have died too, the end of the input tells that pgchaos has.
    std::thread::spawn(|| {
        let _either_way = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        std::process::exit(0)
    });
    let mut slots = Slots {
        // The other hosts are not the fault's, even while this one is down.
        databases: vec![dsn.pinned().map_or(dsn.clone(), |it| dsn.narrowed_to(it))],
        held: Vec::new(),
    };
    let filled = slots.take_all().await;
    let filled = filled.unwrap_or_else(|error| Filled::GaveUp(format!("{error:#}")));
    writeln!(std::io::stdout(), "{}", serde_json::to_string(&filled)?)?;
    if matches!(filled, Filled::GaveUp(_)) {
        return Ok(1);
    }
    loop {
        tokio::time::sleep(BETWEEN_LOOKS).await;
        slots.held.retain(|it| !it.client.is_closed());
        for dsn in &slots.databases {
            // After an error too, the next look tries again: the server may come back.
            if !matches!(fill(dsn, &mut slots.held, 1).await, Ok(Full::Database(_))) {
                break;
            }
        }
    }
}

struct Slots {
    /// The dsn's own, and those that it took to get past its limit.
    databases: Vec<Dsn>,
    held: Vec<Connection>,
}

impl Slots {
    async fn take_all(&mut self) -> Result<Filled> {
        let own = self.databases[0].clone();
        // Asked first, while there is a slot to ask from. Without it, only a limit is reached.
        let others = Database::new(own.clone());
        let names = others.rows(OTHER_DATABASES, usize::MAX).await;
        self.held.extend(others.idle.into_inner());
        let mut full = self.take(&own).await?;
        let rows = names.unwrap_or_default().sample;
        for name in rows.into_iter().flatten().flatten() {
            if !matches!(full, Full::Database(_)) {
                break;
            }
            let mut other = own.clone();
            other.set("dbname", &name);
            // pg_hba.conf may keep the role out of this one.
            if let Ok(now) = self.take(&other).await {
                full = now;
                self.databases.push(other);
            }
        }
        let held = self.held.len();
        Ok(match full {
            Full::Server => Filled::Server,
            Full::Role(said) | Full::Database(said) => Filled::Limit { said, held },
        })
    }

    async fn take(&mut self, dsn: &Dsn) -> Result<Full> {
        fill(dsn, &mut self.held, AT_ONCE).await?;
        // Of several that come at once, more are turned away than need be.
        fill(dsn, &mut self.held, 1).await
    }
}

/// Connects until the server says that there is no room.
async fn fill(dsn: &Dsn, held: &mut Vec<Connection>, at_once: usize) -> Result<Full> {
    while held.len() < MOST_SLOTS {
        let mut refusal = None;
        for attempt in join_all((0..at_once).map(|_| connect(dsn))).await {
            match attempt {
                Ok(connection) => held.push(connection),
                Err(error) => refusal = Some(error),
            }
        }
        if let Some(error) = refusal {
            return what_is_full(&error).ok_or(error);
        }
    }
    bail!("the server still had room after {MOST_SLOTS} connections; does the dsn name a pooler?")
}

fn what_is_full(error: &anyhow::Error) -> Option<Full> {
    let mut refusals = error.downcast_ref::<CannotConnect>()?.refusals();
    let said = refusals.find(|said| *said.code() == SqlState::TOO_MANY_CONNECTIONS)?;
    // The three share a code, and the message may be in any language.
    Some(match said.routine() {
        Some("InitializeSessionUserId") => Full::Role(said.message().into()),
        Some("CheckMyDatabase") => Full::Database(said.message().into()),
        _ => Full::Server,
    })
}
