//! The engine as a service. The daemon itself touches no traffic: it gives each run to a worker,
//! a process of its own, so that one run's trouble is never another's.

mod access;
mod allow;
mod client;
mod connection_limit;
mod error;
mod folder;
#[cfg(test)]
mod fuzz;
mod listen;
mod live;
mod metrics;
mod page;
mod prometheus;
mod request;
mod routes;
mod run;
mod run_tracker;
mod runs;
mod store;
mod supervise;
mod tls;
mod worker;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use tokio::task::JoinSet;

pub use allow::AllowRule;
pub use client::Client;
pub use folder::Folder;
pub use routes::{Status, Stopped};
pub use run::Run;
pub use store::Retention;
pub use tls::Identity;
pub use worker::{Policy, worker_main};

use crate::report::say;
use crate::run::{Signals, require_enabled};
use access::Token;
use listen::{Socket, Tcp};
use runs::Runs;

pub const TOKEN_VARIABLE: &str = "PGCHAOS_TOKEN";
pub const DSN_VARIABLE: &str = "PGCHAOS_DSN";

pub struct Config {
    pub socket: PathBuf,
    /// Whose members may use the socket, beside root.
    pub group: Option<String>,
    pub listen: Option<SocketAddr>,
    pub token_file: Option<PathBuf>,
    pub identity: Option<Identity>,
    pub state_dir: PathBuf,
    pub retention: Retention,
    pub policy: Policy,
}

/// Serves until a signal comes, then rolls every run back.
pub async fn serve(config: Config) -> Result<()> {
    let mut signals = Signals::listen()?;
    let tcp = match config.listen {
        Some(address) => {
            let token = Token::find(config.token_file.as_deref())?;
            Some(Tcp::bind(address, token, config.identity.as_ref())?)
        }
        None => None,
    };
    let socket = Socket::bind(&config.socket, config.group.as_deref())?;
    let runs = Runs::open(&config.state_dir, config.retention, config.policy)?;
    let runs = Arc::new(runs);
    crate::sandbox::clean_up_dead_runs()?.iter().for_each(say);
    if let Err(refusal) = require_enabled() {
        tracing::warn!("only status is answered: {refusal}");
    }

    let router = routes::router(runs.clone());
    let mut listeners = JoinSet::new();
    say(format!("listening on unix:{}", config.socket.display()));
    listeners.spawn(socket.serve(router.clone()));
    if let Some(tcp) = tcp {
        say(format!("listening on {}", tcp.url()?));
        listeners.spawn(tcp.serve(router));
    }
    tell_systemd_ready();

    let signal = signals.next().await;
    say(format!("{signal}: rolling back"));
    runs.close().await;
    // This removes the socket, last, so that its absence means that no fault is left.
    listeners.shutdown().await;
    Ok(())
}

/// So that `systemctl start` returns once the socket answers.
fn tell_systemd_ready() {
    use std::os::unix::net::UnixDatagram;
    if let Some(path) = std::env::var_os("NOTIFY_SOCKET")
        && let Err(error) = UnixDatagram::unbound().and_then(|it| it.send_to(b"READY=1", path))
    {
        tracing::warn!("cannot tell systemd that the daemon is ready: {error}");
    }
}
