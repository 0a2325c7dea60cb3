//! From an experiment file and flags to a checked [`Plan`].

mod dsn;
mod fault;
mod plan;
mod refusal;

pub use dsn::{DEFAULT_PORT, Dsn};
pub use fault::*;
pub use plan::*;
pub use refusal::Refusal;
