//! What people and their scripts read: during the run, and after it.

mod clues;
mod evidence;
mod files;
#[cfg(test)]
mod fuzz;
mod github;
mod harm;
mod html;
mod json;
mod junit;
mod outcome;
mod progress;
mod summary;
mod terminal;
mod text;
mod timeline;
mod workspace;

pub use clues::{differing_rows, line_to_mark, test_failed_at};
pub use files::{FILE_NAMES, Rebuilt, write_all};
pub use github::{Annotation, annotate, annotate_run};
pub use harm::harm_rank;
pub use html::page_templates;
pub use json::Report;
pub use progress::ProgressPrinter;
pub use summary::{injection_summary, summary};
pub use terminal::{Stderr, say, say_wrapped, screen_width};
pub use text::{legible, printable, shortened, wrapped};
pub use workspace::Workspace;
