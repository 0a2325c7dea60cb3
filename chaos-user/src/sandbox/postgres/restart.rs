//! Stopping the disposable server, and starting it again on the same port.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::{DisposableServer, Instance, PORT_ATTEMPTS};
use crate::sandbox::locked;
use crate::sandbox::process::ProcessId;

const STOP_LIMIT: Duration = Duration::from_secs(60);
/// An outgoing connection may have been given the port while it was free.
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(200);

impl DisposableServer {
    /// Hold it from the stop until the new start, or two restarts would each start a server.
    pub async fn turn_to_restart(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.restarting.lock().await
    }

    /// A fast shutdown, as `pg_ctl restart` makes by default.
    pub async fn stop(&self) -> Result<()> {
        self.stop_by(libc::SIGINT).await
    }

    pub(super) async fn stop_by(&self, signal: i32) -> Result<()> {
        let Some(postmaster) = self.current()?.1.open()? else {
            return Ok(());
        };
        postmaster.send(signal)?;
        let has_ended = tokio::task::spawn_blocking(move || postmaster.ends_within(STOP_LIMIT));
        ensure!(has_ended.await?, "Postgres did not shut down");
        self.reap();
        Ok(())
    }

    /// Gives the new postmaster's PID, once it is ready.
    pub async fn start_again(&self) -> Result<u32> {
        let (old, _) = self.current()?;
        for _ in 0..PORT_ATTEMPTS {
            self.scope.ensure_not_lapsed()?;
            if let Some(pid) = self.serve(&old).await? {
                return Ok(pid);
            }
            tokio::time::sleep(BETWEEN_ATTEMPTS).await;
        }
        bail!("another program has taken port {}", old.port)
    }

    pub(super) fn current(&self) -> Result<(Instance, ProcessId)> {
        let current = locked(&self.current).clone();
        current.context("there is no disposable server")
    }
}
