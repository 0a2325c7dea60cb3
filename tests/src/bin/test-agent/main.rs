//! The process that the tests aim pgchaos at.

mod hold;
mod knock;
mod obey;
mod work;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Without a subcommand, obeys requests on stdin until that ends.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    mode: Option<Mode>,
}

#[derive(Subcommand)]
enum Mode {
    /// Queries the server that the PG* variables name, in a loop.
    Work(work::Work),
    /// Tries a closed port so many times.
    Knock(knock::Knock),
    /// Holds connections open until stdin ends, and then prints the errno of each, or 0.
    Hold(hold::Hold),
}

fn main() -> ExitCode {
    match Arguments::parse().mode {
        Some(Mode::Work(work)) => work.run(),
        Some(Mode::Hold(hold)) => hold.run(),
        Some(Mode::Knock(knock)) => knock.run(),
        None => obey::run(),
    }
}
