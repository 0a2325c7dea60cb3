//! When each fault fires, and the kernel's rule for it. Nothing here does I/O.

pub mod matchers;
mod rule;
mod schedule;

pub use rule::{
    Pattern, answers_login, needs_plaintext, rule_for, sends_fatal, spares_trigger, stops_backends,
    works_on_unix_sockets,
};
pub use schedule::{Schedule, Step};

pub use crate::experiment::{
    Behaviour, Cut, Ending, ForgedSegment, Relay, Remains, Side, Times, behaviour,
};
