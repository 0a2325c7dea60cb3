//! What pgchaos sees from outside the blast radius: the database, and the agents' health and output.

mod abort;
mod backends;
pub mod changes;
mod clock;
mod compare;
mod database;
mod executions;
#[cfg(test)]
mod fuzz;
mod health;
pub mod health_check;
pub mod http;
mod invariants;
mod literals;
mod observer;
mod other_server;
mod output;
mod queue;
mod survey;
mod tasks;
mod trace;
mod writes;

pub use abort::AbortWindow;
pub use clock::ClockWatch;
pub use compare::{ExpectedData, Snapshot, fingerprint};
pub use database::slots::{Filled, hold_slots_main};
pub use database::tls::provider as tls_provider;
pub use database::{Database, OBSERVER, Session, SetupServer, pin_server};
pub use executions::count_executions;
pub use health::{Headcount, HealthTracker};
pub use invariants::check_invariant;
pub use literals::mask_literals;
pub use observer::Observer;
pub use other_server::OtherServerSearch;
pub use output::{LineSink, OutputReader};
pub use queue::live_owners;
pub use survey::Survey;
pub use tasks::TaskTable;
pub use trace::{
    Announcements, Hooks, Recording, TestCall, Words, relative_to, row_counts, written_tables,
};
pub use writes::Believed;
