//! Builds for arm64 on an x86-64 host.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::ebpf::toolchain::{self, LIBRARY};
use crate::paths;
use crate::process::cargo;
use crate::product::{self, Executables};
use crate::setup::{self, needs};

const TARGET: &str = "aarch64-unknown-linux-gnu";

/// As [`product::build`]. The eBPF object is the same on both architectures.
pub fn build(flags: &[&str]) -> Result<Executables> {
    setup::ensure(needs::CROSS_BUILD)?;
    let mut cargo = cargo();
    cargo.env(
        "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER",
        "aarch64-linux-gnu-gcc",
    );
    if !has_std()? && !add_std()? {
        eprintln!("xtask: rustup did not deliver it; compiling it from its sources");
        compile_std(&mut cargo)?;
    }
    product::build_with(cargo, &[&["--target", TARGET], flags].concat())
}

fn has_std() -> Result<bool> {
    let sysroot = toolchain::rustc("--print=sysroot")?;
    let libraries = format!("lib/rustlib/{TARGET}/lib");
    Ok(Path::new(&sysroot).join(libraries).is_dir())
}

/// The rustc in use may not be rustup's, so rustup's success is not enough.
fn add_std() -> Result<bool> {
    eprintln!("xtask: installing Rust's standard library for {TARGET}");
    Ok(toolchain::rustup(&["target", "add", TARGET]) && has_std()?)
}

fn compile_std(cargo: &mut Command) -> Result<()> {
    let sources = toolchain::sysroot_with_sources()?.join(LIBRARY);
    cargo
        .arg("-Zbuild-std")
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", sources)
        // Build scripts watch RUSTC_BOOTSTRAP, so the host's next build would start from nothing.
        .env("CARGO_TARGET_DIR", paths::target()?.join("build-std"));
    Ok(())
}
