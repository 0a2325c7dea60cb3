//! `cargo xtask try-install`: installs pgchaos as its users do, and runs each result's demo.

mod plain_rust;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use tempfile::TempDir;

use self::plain_rust::PlainRust;
use crate::process::{Run, cargo};
use crate::setup::{self, needs};
use crate::{paths, root};

const CRATES: [&str; 2] = ["chaos-ebpf", "chaos-user"];
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Both ways start from the last commit, so nothing that is only in the checkout can help.
pub fn run() -> Result<()> {
    setup::ensure(needs::BUILD)?;
    setup::ensure(needs::DISPOSABLE_SERVER)?;
    let rust = PlainRust::assemble()?;
    let scratch = TempDir::with_prefix("pgchaos-install-")?;
    // The demo's server does not run as root, and looks at its working folder.
    Command::new("chmod").arg("755").arg(scratch.path()).run()?;
    let clone = scratch.path().join("clone");
    Command::new("git")
        .args(["clone", "--quiet"])
        .args([&paths::workspace(), &clone])
        .run()?;

    let url = format!("--git=file://{}", clone.display());
    let from_git = install(
        &rust,
        &scratch.path().join("git"),
        &[url, "chaos-user".into()],
    )?;

    let unpacked = scratch.path().join("unpacked");
    let [ebpf, user] = unpack_crates(&clone, &unpacked)?;
    fs::remove_dir_all(&clone)?;
    // The crates are in no registry, so the one is told where the other is.
    let source = [
        format!("--path={}", user.display()),
        format!(
            "--config=patch.crates-io.chaos-ebpf.path='{}'",
            ebpf.display()
        ),
    ];
    let from_crates = install(&rust, &scratch.path().join("crates"), &source)?;
    fs::remove_dir_all(&unpacked)?;

    for (source, pgchaos) in [("git", from_git), ("the crates", from_crates)] {
        root::command(&pgchaos)?
            .arg("demo")
            .current_dir(scratch.path())
            .run()?;
        let megabytes = fs::metadata(&pgchaos)?.len() as f64 / 1e6;
        println!("installed from {source}: {megabytes:.1} MB, and the demo went as foretold");
    }
    Ok(())
}

/// Gives the installed program.
fn install(rust: &PlainRust, root: &Path, source: &[String]) -> Result<PathBuf> {
    let started = Instant::now();
    fs::create_dir(root)?;
    rust.cargo()
        .args(["install", "--locked", "--root"])
        .arg(root)
        .args(source)
        .current_dir(root)
        .run()?;
    eprintln!("xtask: installed in {} s", started.elapsed().as_secs());
    Ok(root.join("bin/pgchaos"))
}

/// Gives the folder of each of [`CRATES`].
fn unpack_crates(workspace: &Path, into: &Path) -> Result<[PathBuf; 2]> {
    cargo()
        .args([
            "package",
            "--workspace",
            "--locked",
            "--no-verify",
            "--target-dir",
        ])
        .arg(into)
        .current_dir(workspace)
        .run()?;
    let names = CRATES.map(|name| format!("{name}-{VERSION}"));
    for name in &names {
        Command::new("tar")
            .args(["--extract", "--file", &format!("package/{name}.crate")])
            .current_dir(into)
            .run()
            .context("cannot unpack a crate")?;
    }
    Ok(names.map(|name| into.join(name)))
}
