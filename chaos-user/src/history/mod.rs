//! The record of a run: everything that the checks and the reports know.

mod event;

pub use event::*;
