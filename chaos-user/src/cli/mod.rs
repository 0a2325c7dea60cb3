//! The command line.

mod check;
mod daemon;
mod demo;
mod doctor;
mod dry_run;
mod explore;
mod flags;
mod init;
mod inject;
mod last_output;
mod list;
mod logging;
mod manual;
mod ps;
mod report;
mod run;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::experiment::{Refusal, scrub};
use crate::history::{BAD_INPUT, HOST_FAILED};
use crate::report::say;
use crate::sandbox::{guardian_main, swarm};

const FIRST_COMMANDS: &str = "\
Start here:
  See it find a bug in workers of its own
    sudo pgchaos demo
  Find the cuts that break your program, on a disposable Postgres
    sudo PGCHAOS_ENABLED=true pgchaos explore -- COMMAND
  Repeat one of those cuts, or run an experiment of your own
    sudo PGCHAOS_ENABLED=true pgchaos run FILE.toml";
const LAYOUT: &str = "{about}\n\n{before-help}{usage-heading} {usage}\n\n{all-args}{after-help}";
const EXIT_CODES: &str = "Exit codes: 0 held, 1 failed, 2 bad input or refused, 3 aborted, 4 inconclusive, 5 the host or pgchaos failed.";

/// Break the Postgres connections of chosen processes inside the kernel, and see what that does
/// to their work.
#[derive(Parser)]
#[command(name = "pgchaos", version, help_template = LAYOUT)]
#[command(before_help = FIRST_COMMANDS, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Cut a naive swarm and a careful one the same way, and show the difference
    Demo(demo::Arguments),
    /// Try each fault at each moment of each statement, and map what breaks
    Explore(Box<explore::Arguments>),
    /// Run an experiment, from a file or the catalogue, to a verdict
    Run(Box<run::Arguments>),
    /// Inject one fault, with no file
    Inject(Box<inject::Arguments>),
    /// Serve injections and experiments to tests and pipelines
    Daemon(Box<daemon::Arguments>),
    /// Show the daemon's active faults
    Status(daemon::status::Arguments),
    /// Roll back all that the daemon has active
    Reset(daemon::reset::Arguments),
    /// Judge a stored run again, and rewrite its reports
    Report(report::Arguments),
    /// Write a starter file, for the queue that a database holds
    Init(init::Arguments),
    /// Validate an experiment file
    Check(Box<check::Arguments>),
    /// Show the catalogue of experiments
    List(list::Arguments),
    /// Show who is connected to Postgres
    Ps(ps::Arguments),
    /// Show what this host supports, and how to mend what it lacks
    Doctor(doctor::Arguments),
    /// Print a shell's completions
    Completions(manual::completions::Arguments),
    /// Print a man page, or write them all
    Man(manual::man::Arguments),
    /// Print the JSON Schema of experiment files
    Schema,
    #[command(hide = true)]
    Guardian { arguments: Vec<OsString> },
    #[command(hide = true)]
    ExploreTrial,
    #[command(hide = true)]
    DaemonWorker,
    #[command(hide = true)]
    HoldSlots,
    #[command(hide = true)]
    UndoOnServer,
    #[command(hide = true)]
    BuiltinAgent { style: swarm::Style },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    // fastrand seeds itself from the clock, so two runs that start together could draw the same
    // id, and the same token for their probes.
    if let Ok(seed) = getrandom::u64() {
        fastrand::seed(seed);
    }
    let code = run_command();
    last_output::deliver();
    code
}

fn run_command() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        // clap quotes the argument that it could not place, which may be a connection string.
        Err(error) if error.use_stderr() => {
            say(scrub(error.render().to_string().trim_end(), &[]));
            return BAD_INPUT.into();
        }
        Err(help) => help.exit(),
    };
    // `doctor` tells of a failure. A run then lacks the rights for other things too, and says so.
    let _stays_in_its_pod = crate::target::leave_pods_cgroup_namespace();
    logging::start();
    // A panic would exit 101, which is no code of the contract's.
    let outcome = std::panic::catch_unwind(|| match cli.command {
        Command::Guardian { arguments } => Ok(guardian_main(&arguments)),
        Command::BuiltinAgent { style } => Ok(swarm::agent_main(style)),
        Command::Report(arguments) => report::main(&arguments).map(ExitCode::from),
        Command::Check(arguments) => check::main(&arguments).map(ExitCode::from),
        Command::List(arguments) => list::main(&arguments).map(ExitCode::from),
        Command::Doctor(arguments) => doctor::main(&arguments).map(ExitCode::from),
        Command::Completions(arguments) => {
            manual::completions::main(&arguments).map(ExitCode::from)
        }
        Command::Man(arguments) => manual::man::main(&arguments).map(ExitCode::from),
        Command::Schema => manual::print_schema().map(ExitCode::from),
        Command::Init(arguments) => block_on(init::main(&arguments)),
        Command::Ps(arguments) => block_on(ps::main(&arguments)),
        Command::Demo(arguments) => block_on(demo::main(&arguments)),
        Command::Inject(arguments) => block_on(inject::main(&arguments)),
        Command::Explore(arguments) => block_on(explore::main(&arguments)),
        Command::ExploreTrial => block_on(crate::run::trial_main()),
        Command::Daemon(arguments) => block_on(daemon::main(&arguments)),
        Command::DaemonWorker => block_on(crate::daemon::worker_main()),
        Command::Status(arguments) => block_on(daemon::status::main(&arguments)),
        Command::Reset(arguments) => block_on(daemon::reset::main(&arguments)),
        Command::HoldSlots => block_on(crate::observe::hold_slots_main()),
        Command::UndoOnServer => block_on(crate::observe::changes::undo_main()),
        Command::Run(arguments) => block_on(run::main(&arguments)),
    });
    outcome.map_or(HOST_FAILED.into(), |code| code.unwrap_or_else(complain))
}

fn complain(error: anyhow::Error) -> ExitCode {
    let label = console::style("error:").red().bold().for_stderr();
    say(format!("{label} {}", scrub(&format!("{error:#}"), &[])));
    match error.is::<Refusal>() {
        true => BAD_INPUT.into(),
        false => HOST_FAILED.into(),
    }
}

fn block_on(command: impl Future<Output = Result<u8>>) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let code = runtime.block_on(async {
        let code = command.await.map_or_else(complain, ExitCode::from);
        last_output::deliver_unless_stopped().await;
        code
    });
    // A health probe may still be waiting for its answer.
    runtime.shutdown_background();
    Ok(code)
}

/// Writes to standard output, for a reader who may stop reading.
fn print(text: impl AsRef<str>) {
    use std::io::Write;
    let _ = writeln!(std::io::stdout(), "{}", text.as_ref());
}
