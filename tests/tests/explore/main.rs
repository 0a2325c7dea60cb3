//! `explore`, in short. `cargo xtask bench explore…` has the long forms.

mod limits;
mod lines;
mod maps;
mod no_file;
mod pages;
mod programs;
mod recording;
mod released;
mod resuming;
mod servers;
mod stopping;
mod suites;
