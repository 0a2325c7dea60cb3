//! The faults stage.
