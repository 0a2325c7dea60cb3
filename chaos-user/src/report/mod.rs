//! What people and their scripts read: during the run, and after it.

mod json;
mod progress;
mod summary;
mod terminal;

pub use json::Report;
pub use progress::Progress;
pub use summary::{injection_summary, summary};
pub use terminal::{printable, say};
