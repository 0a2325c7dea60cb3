//! A streaming standby of the disposable server, which can take its place.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::cluster::SUPERUSER;
use super::delayed_link::DelayedLink;
use super::{DisposableServer, Instance, PORT_ATTEMPTS, free_port};
use crate::experiment::Dsn;
use crate::sandbox::locked;
use crate::sandbox::process::ProcessId;

const BACKUP_LIMIT: Duration = Duration::from_secs(600);

pub struct Standby {
    /// On a port of its own, until it takes the primary's.
    pub dsn: Dsn,
    primary: Instance,
    instance: Instance,
    postmaster: ProcessId,
    link: Option<DelayedLink>,
}

impl Standby {
    pub async fn start(server: &DisposableServer) -> Result<Self> {
        let (primary, _) = server.current()?;
        let (cluster, link) = (&primary.cluster, DelayedLink::to(primary.port).await?);
        let mut backup = cluster.command("pg_basebackup");
        backup.env("PGPASSWORD", &cluster.password);
        backup.arg("-D").arg(cluster.standby_data());
        backup.args(["--host=127.0.0.1", &format!("--port={}", link.port)]);
        backup.args(["--username", SUPERUSER, "--checkpoint=fast", "--no-sync"]);
        backup.args(["--create-slot", "--slot=pgchaos", "--write-recovery-conf"]);
        cluster.start(backup).await?.wait(BACKUP_LIMIT).await?;
        for _ in 0..PORT_ATTEMPTS {
            let (port, addresses) = free_port()?;
            let instance = Instance {
                data: cluster.standby_data(),
                port,
                addresses,
                ..primary.clone()
            };
            if let Some(postmaster) = server.launch(&instance).await? {
                return Ok(Self {
                    dsn: Dsn::of_disposable(port, SUPERUSER, &cluster.password),
                    primary,
                    instance,
                    postmaster,
                    link: Some(link),
                });
            }
        }
        bail!("the standby lost {PORT_ATTEMPTS} free ports in a row to other programs; try again")
    }

    pub fn fall_behind_by(&self, lag: Duration) {
        self.link.iter().for_each(|link| link.set_delay(lag));
    }

    /// An immediate shutdown: no checkpoint, and nothing more for the standby.
    pub async fn end_primary(&mut self, server: &DisposableServer) -> Result<()> {
        self.link = None;
        server.stop_by(libc::SIGQUIT).await
    }

    /// Once it has been promoted: stops it, so that the server's next start is its own, on the primary's port.
    pub async fn take_over(&self, server: &DisposableServer) -> Result<()> {
        let successor = Instance {
            data: self.instance.data.clone(),
            ..self.primary.clone()
        };
        *locked(&server.current) = Some((successor, self.postmaster.clone()));
        server.stop().await
    }

    /// How many transactions the old primary committed from this position of its WAL on.
    pub async fn commits_from(&self, lsn: &str) -> Result<u64> {
        let mut dump = self.primary.cluster.command("pg_waldump");
        dump.arg("--path").arg(&self.primary.data);
        dump.args(["--rmgr=Transaction", "--stats=record", "--start", lsn]);
        // It fails at the WAL's end as it would at any other flaw.
        let output = self.primary.cluster.output(dump).await?;
        let [table, said] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        let has_read = table.contains("Total") || said.contains("could not find a valid record");
        ensure!(
            has_read || said.contains("error in WAL record"),
            "pg_waldump said: {}",
            said.trim()
        );
        let rows = table
            .lines()
            .filter(|it| it.starts_with("Transaction/COMMIT"));
        let count = |row: &str| {
            row.split([' ', '('])
                .filter(|it| !it.is_empty())
                .nth(1)?
                .parse::<u64>()
                .ok()
        };
        let total: Option<u64> = rows.map(count).sum();
        total.context("pg_waldump's table cannot be read")
    }
}
