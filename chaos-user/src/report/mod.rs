//! What people and their scripts read: during the run, and after it.

mod evidence;
mod files;
#[cfg(test)]
mod fuzz;
mod html;
mod json;
mod junit;
mod outcome;
mod progress;
mod summary;
mod terminal;
mod text;
mod timeline;

pub use files::{FILE_NAMES, Rebuilt, write_all};
pub use html::page_templates;
pub use json::Report;
pub use progress::ProgressPrinter;
pub use summary::{injection_summary, summary};
pub use terminal::{Stderr, say};
pub use text::{legible, printable, shortened};
