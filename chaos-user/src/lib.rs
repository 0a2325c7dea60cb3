//! The pgchaos program. Its interface is the command line; this library only holds [`main`].
//!
//! Each module is a stage, and imports only the stages above it in this list.

#[cfg(test)]
mod fuzzing;
#[cfg(test)]
mod test_table;

mod experiment;

mod history;

mod target;

mod faults;

mod kernel;

mod sandbox;

mod observe;

mod checks;

mod report;

mod run;

mod explore;

mod daemon;

mod cli;

pub use cli::main;
