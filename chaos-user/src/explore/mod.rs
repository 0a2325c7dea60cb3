//! Tries each fault at each moment of each statement, and maps what breaks.
//!
//! A first run without faults learns the statements. `enumerate` makes cells of them, `template` an
//! experiment file of each cell, and `campaign` runs those, each as a trial in a process of its own.

mod baseline;
mod call_graph;
mod campaign;
#[cfg(test)]
mod cause_tests;
mod causes;
#[cfg(test)]
mod compare_tests;
mod coverage;
mod enumerate;
mod inputs;
mod map;
mod occurrences;
mod point;
mod progress;
mod reaches;
mod role;
mod show;
mod suite;
mod template;
#[cfg(test)]
mod tests;

pub use baseline::Baseline;
pub use campaign::{Options, explore};
pub use map::Map;
pub use point::FaultKind;
pub use show::{annotate_map, summary};
pub use template::Template;
