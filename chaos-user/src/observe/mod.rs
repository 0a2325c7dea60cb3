//! The observe stage.
