//! From an experiment file and flags to a checked [`Plan`].

mod dsn;
mod fault;
mod plan;
mod refusal;

pub use dsn::Dsn;
pub use fault::*;
pub use plan::*;
pub use refusal::Refusal;
