//! `failover`: the disposable server dies, and its standby is promoted and takes its port.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::restart::{report_down, with_server_down};
use super::task::{Report, Task};
use crate::experiment::{Dsn, When};
use crate::history::Event;
use crate::observe::{OBSERVER, Session};
use crate::sandbox::{Sandbox, Standby};

/// Returns once it has all that the primary has.
pub async fn start_standby(sandbox: &Sandbox, dsn: &Dsn, lag: Duration) -> Result<Standby> {
    let primary = Session::open(dsn, OBSERVER).await?;
    // The standby inherits these. With them it finds a restarted primary at once, and bears any lag.
    for setting in [
        "wal_retrieve_retry_interval = 100",
        "wal_receiver_timeout = 0",
    ] {
        primary.run(&format!("alter system set {setting}")).await?;
    }
    let standby = Standby::start(&sandbox.postgres).await?;
    let (setting, state) = match lag {
        Duration::ZERO => ("synchronous_standby_names = '*'", "sync"),
        // Its commits would be counted among those that are lost.
        _ => ("autovacuum = off", "async"),
    };
    for setting in [setting, "wal_sender_timeout = 0"] {
        primary.run(&format!("alter system set {setting}")).await?;
    }
    primary.run("select pg_reload_conf()").await?;
    let written = primary.column("select pg_current_wal_flush_lsn()").await?;
    let has_caught_up = format!(
        "exists (select from pg_stat_replication where state = 'streaming' and sync_state = '{state}' and flush_lsn >= '{}')",
        written.concat()
    );
    primary.wait_until(&has_caught_up).await?;
    standby.fall_behind_by(lag);
    Ok(standby)
}

pub async fn fail_over(task: Task<'_>, lag: Duration) -> Result<()> {
    let standby = task.preparations.standby.take();
    let mut standby = standby.context("the server has no standby")?;
    let (server, mut promoted_at) = (&task.sandbox.postgres, String::new());
    let outage = async {
        let _turn = server.turn_to_restart().await;
        standby.end_primary(server).await?;
        report_down(&task);
        let taking_over = async {
            promoted_at = promote(&standby).await?;
            standby.take_over(server).await
        };
        tokio::join!(taking_over, task.held()).0?;
        server.start_again().await.map(Some)
    };
    with_server_down(&task, outage).await?;
    // A synchronous standby lacks only commits that were never acknowledged.
    if !lag.is_zero() {
        match standby.commits_from(&promoted_at).await {
            Ok(count) => task.report(Report::Record(Event::CommitsLost {
                fault: task.index,
                // The agent never learnt of the commit that tripped the fault.
                count: count.saturating_sub((task.fault.trigger.when == When::AfterCommit).into()),
            })),
            Err(error) => task.doubt(error.context("the lost commits could not be counted")),
        }
    }
    Ok(())
}

/// Gives the position in the primary's WAL up to which it got.
async fn promote(standby: &Standby) -> Result<String> {
    let session = Session::open(&standby.dsn, OBSERVER).await?;
    let is_asked = session.holds("pg_promote(false)").await?;
    ensure!(is_asked, "the standby could not be promoted");
    session.wait_until("not pg_is_in_recovery()").await?;
    let replayed = session.column("select pg_last_wal_replay_lsn()").await?;
    Ok(replayed.concat())
}
