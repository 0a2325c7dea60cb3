//! pgchaos as its users run it, on the real kernel and a real Postgres. `cargo xtask test` runs
//! these as root.

mod abort;
mod bad_input;
mod blast_radius;
mod catalogue;
mod cleanup;
mod commits;
mod connection_strings;
mod demo;
mod drivers;
mod host_layouts;
mod inject;
mod inspect;
mod kinds;
mod lasting;
mod lists;
mod matching;
mod ps_and_doctor;
mod reset;
mod safety;
mod schedule;
mod secrets;
mod selection;
mod servers;
mod services;
mod several_hosts;
mod targets;
mod tls;
mod tls_libraries;
mod translated;
mod triggers;
mod verdicts;
