//! The record of a run: everything that the checks and the reports know.

mod event;
pub mod reader;
mod seen;
pub mod spool;
mod statements;
mod verdict;
mod words;
mod writer;

pub use event::*;
pub use seen::*;
pub use statements::{MOST_STATEMENTS, Sighting, StatementStats, Transaction};
pub use verdict::{BAD_INPUT, Grounds, HOST_FAILED, Verdict};
pub use words::{clock, counted, shortened, timestamp};
pub use writer::Writer;
