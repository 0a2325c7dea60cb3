//! What stable Rust lacks for eBPF: a linker, and the sources of `core`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{Run, cargo};
use crate::{paths, setup};

/// The standard library's sources, relative to a sysroot.
pub const LIBRARY: &str = "lib/rustlib/src/rust/library";

/// Behind a firewall that drops its packets, rustup waits for ever.
const RUSTUP_TIME_LIMIT: &str = "30s";

pub fn llvm_bin() -> Result<PathBuf> {
    setup::ensure(setup::needs::BUILD_EBPF)?;
    setup::llvm_bin().context("LLVM 22 is missing")
}

pub fn linker() -> Result<PathBuf> {
    let root = paths::cached("bpf-linker-0.13-llvm-22", |root| {
        let search_path = paths::search_path_with(&llvm_bin()?)?;
        let shown = root.display();
        eprintln!("xtask: building bpf-linker in {shown} to link the eBPF programs");
        cargo()
            .args(["install", "bpf-linker", "--version=^0.13", "--locked"])
            .args(["--no-default-features", "--features=llvm-22", "--root"])
            .arg(root)
            .env("PATH", search_path)
            .run()
    })?;
    Ok(root.join("bin/bpf-linker"))
}

/// A folder that holds [`LIBRARY`]. No `core` is shipped compiled for the BPF target.
pub fn sysroot_with_sources() -> Result<PathBuf> {
    let own = PathBuf::from(rustc("--print=sysroot")?);
    if has_sources(&own) {
        return Ok(own);
    }
    let version = rustc_version()?;
    let name = format!("rust-src-{version}");
    if !has_sources(&paths::cache()?.join(&name)) && add_with_rustup() && has_sources(&own) {
        return Ok(own);
    }
    paths::cached(&name, |prefix| {
        eprintln!("xtask: rustup did not deliver rust-src; taking conda-forge's");
        Command::new("micromamba")
            .args(["create", "--quiet", "--yes", "--no-deps"])
            .args(["--channel=conda-forge", "--prefix"])
            .arg(prefix)
            .arg(format!("rust-src={version}"))
            .run()
            .context("rust-src is missing; `rustup component add rust-src` installs it")
    })
}

pub fn rustc_version() -> Result<String> {
    let banner = rustc("--version")?;
    let version = banner.split_whitespace().nth(1);
    Ok(version.context("rustc printed no version")?.to_owned())
}

pub fn rustc(flag: &str) -> Result<String> {
    let mut rustc = Command::new("rustc");
    rustc.arg(flag).current_dir(paths::workspace()).read()
}

fn has_sources(sysroot: &Path) -> bool {
    sysroot.join(LIBRARY).join("core/Cargo.toml").exists()
}

fn add_with_rustup() -> bool {
    eprintln!("xtask: installing rust-src, the standard library's sources, to compile them");
    rustup(&["component", "add", "rust-src"])
}

/// Whether it succeeded in time.
pub fn rustup(args: &[&str]) -> bool {
    Command::new("timeout")
        .args(["--foreground", RUSTUP_TIME_LIMIT, "rustup"])
        .args(args)
        .run()
        .is_ok()
}
