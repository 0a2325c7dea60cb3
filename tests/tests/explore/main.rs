//! `explore`, in short. `cargo xtask bench explore…` has the long forms.

mod limits;
mod maps;
mod no_file;
mod pages;
mod programs;
mod recording;
mod released;
mod resuming;
mod stopping;
