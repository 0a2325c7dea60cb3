//! The tests' Go program, built with the `go` on PATH against the distribution's lib/pq.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::drivers::Part;
use crate::paths;
use crate::process::Run;
use crate::setup::{self, needs};

const FOLDER: &str = "tests/drivers/go";
pub const GOPATH: &str = "/usr/share/gocode";

pub const VARIABLE: &str = "PGCHAOS_TEST_GO";
pub const PARTS: &[Part] = &[(VARIABLE, build)];

/// Both are stripped. They differ in all that the search for their functions depends on.
const BUILDS: [(&str, &[&str]); 2] = [
    ("stripped", &["-ldflags=-s -w"]),
    (
        "external-pie",
        &["-buildmode=pie", "-ldflags=-s -w -linkmode=external"],
    ),
];

/// Go's own cache makes this quick when nothing has changed.
pub fn build() -> Result<PathBuf> {
    build_into("go", &[])
}

pub fn build_for_arm64() -> Result<PathBuf> {
    setup::ensure(needs::CROSS_BUILD)?;
    build_into(
        "go-arm64",
        &[("GOARCH", "arm64"), ("CC", "aarch64-linux-gnu-gcc")],
    )
}

fn build_into(folder: &str, variables: &[(&str, &str)]) -> Result<PathBuf> {
    setup::ensure(needs::GO)?;
    let folder = paths::target()?.join(folder);
    for (name, flags) in BUILDS {
        let mut build = go("build");
        build.envs(variables.iter().copied());
        build.args(flags).arg("-o").arg(folder.join(name)).run()?;
    }
    Ok(folder)
}

pub fn lint() -> Result<()> {
    setup::ensure(needs::GO)?;
    let mut gofmt = Command::new("gofmt");
    let changes = gofmt
        .arg("-d")
        .arg(paths::workspace().join(FOLDER))
        .read()?;
    ensure!(changes.is_empty(), "gofmt would change:\n{changes}");
    go("vet").run()
}

fn go(task: &str) -> Command {
    let mut go = Command::new("go");
    go.arg(task)
        .envs([("GO111MODULE", "off"), ("GOPATH", GOPATH)])
        .envs([
            ("CGO_ENABLED", "1"),
            ("CC", "cc"),
            ("GOFLAGS", "-buildvcs=false"),
        ])
        .current_dir(paths::workspace().join(FOLDER));
    go
}
