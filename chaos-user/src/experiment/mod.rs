//! From an experiment file and flags to a checked [`Plan`].
//!
//! `input` turns a file and flags into one tree whose values remember where they were written,
//! `values` reads single values, and `read` builds the plan from the tree.

mod act;
mod catalogue;
mod describe;
mod draft;
mod dsn;
mod fault;
mod fields;
#[cfg(test)]
mod fuzz;
mod input;
mod judging;
mod overrides;
mod plan;
mod preset;
mod read;
mod refusal;
pub mod schema;
mod scrub;
mod service;
#[cfg(test)]
mod tests;
mod values;

pub use act::{MemoryLimit, Signal};
pub use catalogue::catalogue;
pub use draft::Draft;
pub use dsn::{DEFAULT_PORT, Dsn, Endpoint, SessionKind};
pub use fault::*;
pub use judging::*;
pub use overrides::Overrides;
pub use plan::*;
pub use preset::Preset;
pub use refusal::Refusal;
pub use scrub::scrub;
pub use service::*;
