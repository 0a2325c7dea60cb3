//! `cargo xtask lint`: formatting and clippy, for the host and for the BPF target, the docs'
//! links, and the linters of the tests' drivers and the daemon's clients.

use anyhow::Result;

use crate::process::{Run, cargo};
use crate::setup::{self, needs};
use crate::{clients, drivers, ebpf, go, links, paths, stages};

const DENY_WARNINGS: [&str; 2] = ["--", "--deny=warnings"];

/// Goes on after a failure, so that one run shows everything there is to mend.
pub fn run() -> Result<()> {
    setup::ensure(needs::BUILD)?;
    let formatting = cargo().args(["fmt", "--all", "--check"]).run();
    // `--all-targets` leaves out what has `test = false`, as the guests' tests do.
    let host = cargo()
        .args(["clippy", "--workspace", "--keep-going"])
        .args(["--lib", "--bins", "--tests", "--test=*"])
        .args(DENY_WARNINGS)
        .run();
    let bpf = ebpf::cargo_for_bpf("clippy")?.args(DENY_WARNINGS).run();
    let stages = stages::check(&paths::workspace().join("chaos-user/src"));
    formatting
        .and(host)
        .and(bpf)
        .and(stages)
        .and(links::check(&paths::workspace()))
        .and(drivers::lint())
        .and(go::lint())
        .and(clients::lint())
}
