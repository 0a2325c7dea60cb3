//! The observe stage.

mod database;
mod database_connect;
mod database_error;
mod database_passfile;
mod database_settings;
mod database_tls;
pub mod probe;

pub use database::Database;
