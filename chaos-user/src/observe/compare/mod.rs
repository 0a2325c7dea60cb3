//! Compares the data and the schema that a run left with those of runs that had no fault.
//!
//! `snapshot` copies a database to files. `noise` learns from the references how each field is
//! compared, `multiset` finds the rows that differ by their hashes, `cases` says what each
//! difference is, and `excuses` which of them a recorded failure explains.

mod cases;
mod catalog;
mod excuses;
mod expected;
mod fingerprint;
mod ignore;
mod keys;
mod multiset;
mod names;
mod noise;
mod progress;
mod row;
mod rules;
mod scan;
mod schema;
mod show;
mod snapshot;
#[cfg(test)]
mod tests;
mod values;

pub use expected::ExpectedData;
pub use fingerprint::fingerprint;
pub use snapshot::Snapshot;
