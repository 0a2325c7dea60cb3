//! The checks stage.
