//! The record of a run: everything that the checks and the reports know.

mod event;
mod seen;
pub mod reader;
mod words;
mod writer;

pub use event::*;
pub use seen::*;
pub use words::{clock, counted};
pub use writer::Writer;
