//! What pgchaos starts or leaves on the host, and how all of it is taken away again.

mod agents;
mod cgroup;
mod channel;
mod claims;
mod command;
mod concurrent_runs;
mod fault_process;
mod invoker;
mod launch;
mod lifecycle;
mod output;
mod owned_files;
mod postgres;
mod process;
mod run_folder;
mod run_id;
mod run_once;
mod scope;
mod server_change;
pub mod swarm;
mod undo;
mod undo_after_crash;
mod undo_command;
mod undo_guard;
mod undo_journal;
mod worker;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use agents::{AgentProcesses, Launch, Output};
pub use claims::{Holds, Setting, true_home};
pub use command::{Runner, StartedCommand};
pub use concurrent_runs::ConcurrentRuns;
pub use invoker::Invoker;
pub use launch::{Call, environment, find_program};
pub use lifecycle::{HOOKS, Sandbox};
pub use output::CommandFailed;
pub use postgres::{Standby, find_postgres};
pub use process::send_signal;
pub use run_folder::runs_path;
pub use server_change::{ChangeKind, ServerChange};
pub use undo_after_crash::dead_runs::clean_up_dead_runs;
pub use undo_after_crash::guardian::guardian_main;
pub use undo_guard::UndoGuard;

/// A panic elsewhere must not keep anything from being undone.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
