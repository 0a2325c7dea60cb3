//! The end-to-end harness: real servers, cgroups, namespaces and agents, each a guard that cleans
//! up on drop, around the `pgchaos` binary as a user runs it.
//!
//! It knows pgchaos only by its command line and its output, so a renamed flag or event fails a
//! test. Whatever goes wrong is a panic.

mod agent;
pub mod bpf;
mod browser;
pub mod careful;
mod cgroup;
pub mod client;
mod console;
pub mod daemon;
mod driver;
mod event;
mod every_fault;
pub mod explore;
mod footprint;
pub mod host;
mod local_cuts;
mod network;
mod pgchaos;
mod pipeline;
mod pooler;
mod postgres;
pub mod pretend;
pub mod programs;
pub mod released;
mod run;
mod scene;
pub mod script;
mod services;
mod spawn;
mod tls;
mod wait;

pub use agent::{Agent, Connection, Worker};
pub use bpf::BpfObjects;
pub use browser::Browser;
pub use cgroup::Cgroup;
pub use client::{Answer, Failure, REFUSED, RESET, TIMED_OUT};
pub use console::Console;
pub use daemon::{Api, Daemon};
pub use driver::{Driver, source};
pub use event::Event;
pub use every_fault::EveryFault;
pub use footprint::Footprint;
pub use local_cuts::cut_locally;
pub use network::{Namespace, Nat, half_cut_connections};
pub use nix::sys::signal::Signal;
pub use pgchaos::{Invocation, Pgchaos};
pub use pipeline::Pipeline;
pub use pooler::PgBouncer;
pub use postgres::{Postgres, PostgresOptions};
pub use run::{Ended, Run, seconds_between};
pub use scene::Scene;
pub use services::{Caller, Provider, Redis};
pub use spawn::{Place, Process, enter_private_mounts, output_of};
pub use tls::tls_connector;
pub use wait::{A_WHILE, eventually, none_left, patience};
