//! A real Postgres that lives as long as the run.

mod cluster;
mod delayed_link;
mod locate;
mod restart;
mod standby;

use std::fs;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use self::cluster::{Cluster, SUPERUSER};
pub use self::locate::find_postgres;
pub use self::standby::Standby;
use super::locked;
use super::process::ProcessId;
use super::scope::Scope;
use super::undo::Undo;
use crate::experiment::Dsn;

const START_LIMIT: Duration = Duration::from_secs(60);
const PORT_ATTEMPTS: u32 = 5;

/// The data is thrown away, so nothing is spent on keeping it.
const SETTINGS: [&str; 7] = [
    "fsync=off",
    "full_page_writes=off",
    "shared_buffers=64MB",
    // In the data folder, and so removed with it.
    "dynamic_shared_memory_type=mmap",
    // Over TCP every kind of fault has a meaning, and no backend is stopped.
    "unix_socket_directories=",
    "logging_collector=off",
    "log_destination=stderr",
];

pub struct Postgres {
    pub dsn: Dsn,
    pub port: u16,
    pub pid: u32,
}

#[derive(Clone)]
struct Instance {
    cluster: Arc<Cluster>,
    data: PathBuf,
    port: u16,
    addresses: &'static str,
    max_connections: u32,
}

pub struct DisposableServer {
    scope: Scope,
    run_id: String,
    /// How it was last started, and its postmaster.
    current: Mutex<Option<(Instance, ProcessId)>>,
    /// The postmasters, kept to be reaped.
    children: Mutex<Vec<tokio::process::Child>>,
    restarting: tokio::sync::Mutex<()>,
}

impl DisposableServer {
    pub(super) fn new(scope: Scope, run_id: &str) -> Self {
        Self {
            scope,
            run_id: run_id.into(),
            current: Mutex::default(),
            children: Mutex::default(),
            restarting: tokio::sync::Mutex::default(),
        }
    }

    pub(super) fn reap(&self) {
        locked(&self.children).retain_mut(|child| matches!(child.try_wait(), Ok(None)));
    }

    pub async fn start(&self, agents: u32) -> Result<Postgres> {
        let (programs, _) = tokio::task::spawn_blocking(find_postgres).await??;
        let cluster = Arc::new(Cluster::create(&self.scope, &self.run_id, programs).await?);
        for _ in 0..PORT_ATTEMPTS {
            let (port, addresses) = free_port()?;
            let dsn = Dsn::of_disposable(port, SUPERUSER, &cluster.password);
            let instance = Instance {
                cluster: cluster.clone(),
                data: cluster.data(),
                port,
                addresses,
                max_connections: max_connections(agents),
            };
            if let Some(pid) = self.serve(&instance).await? {
                return Ok(Postgres { dsn, port, pid });
            }
        }
        bail!("Postgres lost {PORT_ATTEMPTS} free ports in a row to other programs; try again")
    }

    /// The postmaster's PID once it is ready, or `None` when another program took the port first.
    async fn serve(&self, instance: &Instance) -> Result<Option<u32>> {
        let Some(postmaster) = self.launch(instance).await? else {
            return Ok(None);
        };
        let pid = postmaster.pid;
        *locked(&self.current) = Some((instance.clone(), postmaster));
        Ok(Some(pid))
    }

    /// The same, for an instance that the agents do not use.
    async fn launch(&self, instance: &Instance) -> Result<Option<ProcessId>> {
        let options = [
            format!("port={}", instance.port),
            format!("listen_addresses={}", instance.addresses),
            format!("max_connections={}", instance.max_connections),
        ];
        let cluster = &instance.cluster;
        let mut command = cluster.command("postgres");
        cluster::hide_from_fanotify(&mut command);
        command.arg("-D").arg(&instance.data);
        for setting in SETTINGS
            .into_iter()
            .chain(options.iter().map(String::as_str))
        {
            command.args(["-c", setting]);
        }
        let started = cluster.start(command).await?;
        let (mut child, log) = (started.child, started.capture);
        let pid = child.id().context("Postgres has no PID")?;
        let postmaster = ProcessId::identify(pid)?;
        let stop = Undo::Server(postmaster.clone());
        self.scope.journal.record(stop.clone())?;

        let began = Instant::now();
        let mut ended = None;
        while ended.is_none() && !is_ready(&instance.data, pid) {
            let is_in_time = began.elapsed() < START_LIMIT;
            ensure!(is_in_time, "Postgres did not get ready{}", log.tail());
            tokio::time::sleep(Duration::from_millis(3)).await;
            ended = child.try_wait()?;
        }
        locked(&self.children).push(child);
        // With one of its two addresses taken, Postgres only warns.
        if log.tail().contains("could not bind") {
            tokio::task::spawn_blocking(move || stop.perform()).await??;
            return Ok(None);
        }
        match ended {
            Some(status) => bail!("Postgres did not start ({status}){}", log.tail()),
            None => Ok(Some(postmaster)),
        }
    }
}

/// A pool of ten is the usual default, and a cut connection may keep its slot for a while.
fn max_connections(agents: u32) -> u32 {
    agents.saturating_mul(20).saturating_add(100).min(5000)
}

/// Reads the status line of postmaster.pid, as pg_ctl does.
fn is_ready(data: &Path, pid: u32) -> bool {
    let text = fs::read_to_string(data.join("postmaster.pid")).unwrap_or_default();
    let lines: Vec<_> = text.lines().map(str::trim).collect();
    lines.first() == Some(&pid.to_string().as_str()) && lines.get(7) == Some(&"ready")
}

/// A port that was free a moment ago, and the loopback addresses that this host has.
fn free_port() -> Result<(u16, &'static str)> {
    let ipv4 = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .context("cannot listen on 127.0.0.1; is the loopback interface up?")?;
    let port = ipv4.local_addr()?.port();
    Ok(match TcpListener::bind((Ipv6Addr::LOCALHOST, port)) {
        Err(error) if error.kind() != ErrorKind::AddrInUse => (port, "127.0.0.1"),
        // A port that is taken on ::1 alone shows in the log like any other lost race.
        _ => (port, "127.0.0.1,::1"),
    })
}
