//! pgchaos as its users run it, on the real kernel and a real Postgres. `cargo xtask test` runs
//! these as root.

mod abort;
mod bad_input;
mod blast_radius;
mod cleanup;
mod demo;
mod inject;
mod inspect;
mod lasting;
mod ps_and_doctor;
mod reset;
mod safety;
mod schedule;
mod secrets;
mod selection;
mod targets;
mod translated;
mod verdicts;
