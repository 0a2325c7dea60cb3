//! The kernel stage.
