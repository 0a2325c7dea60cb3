//! From an experiment file and flags to a checked [`Plan`].
//!
//! `input` turns a file and flags into one tree whose values remember where they were written,
//! `values` reads single values, and `read` builds the plan from the tree. `keys` lists what may be
//! written, and `kinds` defines each kind of fault.

mod behaviour;
mod catalogue;
mod compare;
mod cut;
mod describe;
mod draft;
mod dsn;
mod expectations;
mod fault;
mod finding_kind;
#[cfg(test)]
mod fuzz;
mod input;
pub mod keys;
mod kinds;
mod load;
mod overrides;
mod plan;
mod preset;
mod read;
mod refusal;
mod scrub;
mod service;
mod target;
#[cfg(test)]
mod tests;
mod two_part_name;
mod values;
pub mod words;

pub use behaviour::{Behaviour, ProcessAct, Relay, ServerAct, Times};
pub use catalogue::catalogue;
pub use compare::{Compare, Selection};
pub use cut::{Cut, Ending, ForgedSegment, Remains, Side};
pub use draft::Draft;
pub use dsn::{DEFAULT_PORT, Dsn, Endpoint, SessionKind};
pub use expectations::*;
pub use fault::*;
pub use finding_kind::FindingKind;
pub(crate) use finding_kind::with_finding_kinds;
pub use kinds::{ErrorCode, Kind, MemoryLimit, Signal, behaviour};
pub use load::{Load, Ready, with_port};
pub use overrides::Overrides;
pub use plan::*;
pub use preset::Preset;
pub use read::events::EVENT_NAMES;
pub use refusal::Refusal;
pub use scrub::scrub;
pub use service::*;
pub use target::Selector;
pub use two_part_name::TwoPartName;
