//! `explore`, in short. `cargo xtask bench explore…` has the long forms.

mod maps;
mod recording;
mod released;
mod resuming;
mod stopping;
