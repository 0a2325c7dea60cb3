//! What the user wrote, in a file or in flags, and the means to point at a mistake in it.

mod diagnostics;
pub mod file;
mod section;
pub mod syntax;
#[cfg(test)]
mod tests;
mod tree;

pub use diagnostics::{Diagnostics, Problem, Source, nearest, one_of, quoted};
pub use section::Section;
pub use tree::{Entry, Node, Place, Value};
