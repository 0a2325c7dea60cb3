//! Tries each fault at each moment of each statement, and maps what breaks.
//!
//! A first run without faults learns the statements. `enumerate` makes cells of them, `recipe` an
//! experiment file of each cell, and `campaign` runs those, each as a `trial` in a process of its own.

mod baseline;
mod campaign;
mod causes;
mod coverage;
mod enumerate;
mod ground;
mod inputs;
mod map;
mod progress;
mod recipe;
mod role;
mod show;
#[cfg(test)]
mod tests;
mod trial;

pub use baseline::Baseline;
pub use campaign::{Options, explore};
pub use map::{FaultKind, Map};
pub use recipe::Recipe;
pub use show::summary;
pub use trial::trial_main;
