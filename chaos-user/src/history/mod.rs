//! The record of a run: everything that the checks and the reports know.

mod calls;
mod compared;
mod ends;
mod event;
mod expected_calls;
mod last_lines;
mod load;
pub mod reader;
mod references;
mod seen;
mod source;
pub mod spool;
mod statements;
mod suite;
mod traces;
mod verdict;
mod words;
mod writer;

pub use calls::{Call, Calls, OtherHost, Tally, Unseen, WhyUnseen};
pub use compared::{Comparison, Difference, DifferenceKind, DifferingRow};
pub use ends::{ClientId, Ends, UnixEnds, port_of_socket};
pub use event::*;
pub use expected_calls::{ExpectedCalls, Repeat};
pub use last_lines::LastLines;
pub use load::{Answered, ExpectedAnswers, LoadRun, RowCounts, Statuses, bare_name};
pub use references::{Course, Work};
pub use seen::*;
pub use source::{Source, Stack};
pub use statements::{MOST_STATEMENTS, Sighting, StatementStats, Transaction};
pub use suite::{Suite, TestOutcome, TestResult, TestRun};
pub use traces::{TracedStatement, TracedTransaction, Traces};
pub use verdict::{BAD_INPUT, Grounds, HOST_FAILED, Verdict};
pub use words::{clock, counted, shortened, timestamp};
pub use writer::Writer;
