//! Where a run's own connections go, when the connection string names several servers.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use super::connect::{Candidates, connect};
use super::error::explain;
use super::within;
use crate::experiment::{Dsn, SessionKind};

const ROLE_LIMIT: Duration = Duration::from_secs(5);
const REPLAY_LIMIT: Duration = Duration::from_secs(30);
const BETWEEN_LOOKS: Duration = Duration::from_millis(20);

/// Pins `dsn` to the server that the agents would choose now. If none lets pgchaos in, it is left
/// as it is, and whoever needs a connection tells why.
pub async fn pin_server(dsn: &Dsn) -> Dsn {
    let chosen = async {
        let candidates = Candidates::of(dsn).await.ok();
        let candidates = candidates.filter(Candidates::are_several)?;
        let connection = candidates.first(dsn.wanted_sessions().ok()?).await.ok()?;
        Some(dsn.pinned_to(connection.server.clone()))
    };
    chosen.await.unwrap_or_else(|| dsn.clone())
}

/// The server that takes a run's `setup`.
pub struct SetupServer {
    pub dsn: Dsn,
    /// The pinned server, if that is a standby which has to replay the setup.
    standby: Option<Dsn>,
}

impl SetupServer {
    /// The pinned server if it takes writes. If it is a standby, the first that does.
    pub async fn find(dsn: &Dsn) -> Result<Self> {
        let Some(pinned) = dsn.pinned() else {
            let (dsn, standby) = (dsn.clone(), None);
            return Ok(Self { dsn, standby });
        };
        let only_pinned = dsn.narrowed_to(pinned);
        let connection = connect(&only_pinned).await?;
        let role = within(ROLE_LIMIT, connection.role()).await?;
        if !role.map_err(|error| explain(&error, "", dsn))?.is_standby {
            // Left to choose at random, a command could land on a standby.
            let dsn = match dsn.balances_load()? {
                true => only_pinned,
                false => dsn.clone(),
            };
            return Ok(Self { dsn, standby: None });
        }
        let candidates = Candidates::of(dsn).await?;
        let primary = candidates.first(&[SessionKind::Primary]).await;
        let primary = primary.with_context(|| {
            format!("the agents' server ({pinned}) is a standby, and the dsn reaches no primary")
        })?;
        Ok(Self {
            dsn: dsn.narrowed_to(&primary.server),
            standby: Some(only_pinned),
        })
    }

    /// Returns once the agents' server has what the setup wrote.
    pub async fn wait_for_replay(&self) -> Result<()> {
        let Some(standby) = &self.standby else {
            return Ok(());
        };
        let explained = |error| explain(&error, "", standby);
        let replayed = async {
            let (source, replica) = (connect(&self.dsn).await?, connect(standby).await?);
            let cluster = "select system_identifier from pg_catalog.pg_control_system()";
            // A role may be denied this function, and then the wait has to tell.
            if let (Ok(one), Ok(other)) =
                (source.value(cluster).await, replica.value(cluster).await)
                && one != other
            {
                let (source, replica) = (&source.server, &replica.server);
                bail!(
                    "it ran on {source}, and the agents' server ({replica}) is no standby of that"
                );
            }
            let end = source.value("select pg_catalog.pg_current_wal_lsn() - '0/0'");
            let end = end.await.map_err(explained)?.unwrap_or_default();
            let end: u64 = end.parse().context("the primary gave no WAL position")?;
            let has_it = format!("select pg_catalog.pg_last_wal_replay_lsn() - '0/0' >= {end}");
            while replica.value(&has_it).await.map_err(explained)?.as_deref() != Some("t") {
                tokio::time::sleep(BETWEEN_LOOKS).await;
            }
            Ok(())
        };
        let late = |_| {
            anyhow!(
                "it ran on the primary, and the agents' standby had not replayed it after {}; \
                 check the replication, or add target_session_attrs=primary to the dsn",
                humantime::format_duration(REPLAY_LIMIT)
            )
        };
        (tokio::time::timeout(REPLAY_LIMIT, replayed).await).map_err(late)?
    }
}
