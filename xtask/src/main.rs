//! The project's chores, run as `cargo xtask TASK`.

mod ebpf;
mod paths;
mod process;
mod setup;

use std::process::ExitCode;

fn main() -> anyhow::Result<ExitCode> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["build-ebpf"] => ebpf::build()?,
        ["build-ebpf", "--check"] => ebpf::check()?,
        _ => anyhow::bail!("usage: cargo xtask build-ebpf [--check]"),
    }
    Ok(ExitCode::SUCCESS)
}
