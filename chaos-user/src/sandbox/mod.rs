//! What pgchaos starts or leaves on the host, and how all of it is taken away again.

mod agents;
mod cgroup;
mod command;
mod guardian;
mod invoker;
mod journal;
mod launch;
mod lifecycle;
mod lifeline;
mod output;
mod owned_files;
mod postgres;
mod process;
mod rivals;
mod rollback;
mod run_folder;
pub mod swarm;
mod sweep;
mod undo;

pub use agents::{Launch, Output};
pub use command::Runner;
pub use guardian::guardian_main;
pub use invoker::Invoker;
pub use launch::{environment, find_program};
pub use lifecycle::Sandbox;
pub use postgres::find_postgres;
pub use rivals::Rivals;
pub use run_folder::runs_path;
pub use sweep::sweep_up;
