//! The names by which `run` still calls the sandbox's parts.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use tokio::process::Child;

use super::postgres::Postgres;
use super::undo_guard::UndoGuard;
use super::{Launch, Runner, Sandbox, StartedCommand};
use crate::experiment::Dsn;

type Env = Vec<(String, String)>;

#[rustfmt::skip]
impl Sandbox {
    pub fn runner(&self) -> Runner { self.runner.clone() }
    pub async fn run_command(&self, a: &[String], f: &Path, d: Option<&Dsn>, t: Duration) -> Result<()> { self.runner.run(a, f, d, t).await }
    pub fn prepare_agents(&self, count: u32) -> Result<PathBuf> { self.agents.prepare(count) }
    pub fn spawn_agent(&self, launch: &Launch) -> Result<Child> { self.agents.spawn(launch) }
    pub fn agent_ended(&self, number: u32) -> impl Future<Output = ()> + use<> { self.agents.ended(number) }
    pub fn clear_agent(&self, number: u32) { self.agents.kill(number) }
    pub async fn stop_agents(&self) { self.agents.stop_all().await }
    pub fn promise_undo(&self, a: &[String], f: &Path, e: Env) -> Result<UndoGuard> { self.undo_commands.register(a, f, e) }
    pub async fn run_errand(&self, a: &[String], f: &Path, e: Env) -> Result<()> { self.undo_commands.run(a, f, e).await }
    pub fn promise_rollback(&self, a: &[String], f: &Path, e: Env) -> Result<()> { self.undo_commands.register_rollback(a, f, e) }
    pub async fn run_rollback(&self) -> Result<()> { self.claims.settled().await; self.undo_commands.run_rollback().await }
    pub async fn start_nuisance(&self, a: &[String], f: &Path, d: Option<&Dsn>) -> Result<(StartedCommand, UndoGuard)> { self.fault_processes.start(a, f, d).await }
    pub async fn start_own_nuisance(&self, name: &str) -> Result<(Child, UndoGuard)> { self.fault_processes.start_own(name).await }
    pub fn enable_controller(&self, controller: &str, cgroup: &Path) -> Result<()> { self.claims.enable_controller(controller, cgroup) }
    pub async fn start_postgres(&self, agents: u32) -> Result<Postgres> { self.postgres.start(agents).await }
    pub async fn turn_to_restart(&self) -> tokio::sync::MutexGuard<'_, ()> { self.postgres.turn_to_restart().await }
    pub async fn stop_postgres(&self) -> Result<()> { self.postgres.stop().await }
    pub async fn start_postgres_again(&self) -> Result<u32> { self.postgres.start_again().await }
    pub fn rivals(&self) -> super::ConcurrentRuns { self.concurrent_runs() }
    pub fn swept(&self) -> &[String] { &self.dead_runs }
}

impl UndoGuard {
    pub async fn keep_aside(self) -> Result<()> {
        self.undo().await
    }
}

impl StartedCommand {
    pub async fn ends(&mut self) -> Result<()> {
        self.wait(Duration::MAX).await
    }
}
