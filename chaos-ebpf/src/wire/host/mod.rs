//! The parts that allocate, and so run only on the host.

extern crate alloc;

mod automaton;
mod compile;
mod memory;
mod normal_form;

pub use compile::{CompileError, Compiled, Matcher, Pattern, compile};
pub use memory::MemoryStore;
pub use normal_form::{NormalForm, collapsed_forms, normal_forms};
