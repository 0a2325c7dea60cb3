//! What pgchaos sees from outside the blast radius: the database, and the agents' health.

mod abort;
mod database;
pub mod probe;
mod vitals;

pub use abort::AbortWindow;
pub use database::Database;
pub use vitals::{Headcount, Vitals};
