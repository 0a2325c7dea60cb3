//! Who sent each statement. The kernel says what was sent, on which connection and when; the hooks in
//! the agents' Python and Node say which line was about to use that connection.

mod announcements;
mod hooks;
mod row_counts;
#[cfg(test)]
mod tests;
mod transactions;
mod words;

pub use announcements::Announcements;
pub use hooks::{Hooks, relative_to};
pub use row_counts::{row_counts, written_tables};
pub use transactions::{Recording, TestCall};
pub use words::Words;
