//! The record of a run: everything that the checks and the reports know.

mod event;
mod words;
mod writer;

pub use event::*;
pub use words::{clock, counted};
pub use writer::Writer;
