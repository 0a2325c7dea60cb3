//! `cargo xtask lint`: formatting and clippy, for the host and for the BPF target.

use anyhow::Result;

use crate::ebpf;
use crate::process::{Run, cargo};
use crate::setup::{self, needs};

const DENY_WARNINGS: [&str; 2] = ["--", "--deny=warnings"];

pub fn run() -> Result<()> {
    setup::ensure(needs::BUILD)?;
    cargo().args(["fmt", "--all", "--check"]).run()?;
    // `--all-targets` leaves out what has `test = false`, as the guests' tests do.
    cargo()
        .args([
            "clippy",
            "--workspace",
            "--lib",
            "--bins",
            "--tests",
            "--test=*",
        ])
        .args(DENY_WARNINGS)
        .run()?;
    ebpf::cargo_for_bpf("clippy")?.args(DENY_WARNINGS).run()
}
