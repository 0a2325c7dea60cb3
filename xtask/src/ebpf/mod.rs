//! `cargo xtask build-ebpf`: compiles the programs into the committed object.

mod compare;
pub mod rustc_wrapper;
// A link to the file that chaos-ebpf's build script uses.
mod source_digest;
pub mod toolchain;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::paths;
use crate::process::{Run, cargo};

const TARGET: &str = "bpfel-unknown-none";
const OBJECT: &str = "object/pgchaos.bpf.o";

pub fn build() -> Result<()> {
    // Taken first, so that an edit during the build leaves the object stale and not wrong.
    let digest = source_digest::compute(&crate_dir())?;
    let object = compile()?;
    let committed = crate_dir().join(OBJECT);
    if !fs::read(&committed).is_ok_and(|old| compare::are_equivalent(&old, &object)) {
        fs::write(&committed, &object)
            .with_context(|| format!("writing {}", committed.display()))?;
    }
    let digest_file = crate_dir().join(source_digest::FILE);
    write_if_changed(&digest_file, format!("{digest}\n").as_bytes())?;
    eprintln!("xtask: chaos-ebpf/{OBJECT} has {} bytes", object.len());
    Ok(())
}

pub fn build_if_stale() -> Result<()> {
    if source_digest::is_current(&crate_dir())? {
        return Ok(());
    }
    eprintln!("xtask: the eBPF sources changed; compiling the object again");
    build()
}

pub fn check() -> Result<()> {
    ensure!(
        source_digest::is_current(&crate_dir())?,
        "the eBPF sources changed since the object was compiled; run `cargo xtask build-ebpf`"
    );
    ensure!(
        compare::are_equivalent(&compile()?, &fs::read(crate_dir().join(OBJECT))?),
        "chaos-ebpf/{OBJECT} is not what rustc {} and the locked dependencies make of its \
         sources; run `cargo xtask build-ebpf`",
        toolchain::rustc_version()?
    );
    eprintln!("xtask: chaos-ebpf/{OBJECT} matches its sources");
    Ok(())
}

/// `cargo SUBCOMMAND` on the programs, for the BPF target.
pub fn cargo_for_bpf(subcommand: &str) -> Result<Command> {
    let linker = toolchain::linker()?;
    let sysroot = toolchain::sysroot_with_sources()?;
    let mut rustflags = [
        "--cfg=bpf_target_arch=\"x86_64\"",
        // Version 3 has the atomic instructions that return the old value.
        "-Ctarget-cpu=v3",
        "-Clink-arg=--btf",
        // Cargo trims the paths of `core` relative to the sysroot, so naming the one
        // that holds the sources keeps its location out of the object.
        &format!("--sysroot={}", sysroot.display()),
    ]
    .map(String::from)
    .to_vec();
    // Trimming leaves the registry's name in, which differs for whoever uses a mirror.
    for registry in paths::registry_sources() {
        rustflags.push(format!(
            "--remap-path-prefix={}=/registry",
            registry.display()
        ));
    }
    let mut cargo = cargo();
    cargo
        .arg(subcommand)
        .args(["--package=chaos-ebpf", "--bin=hooks", "--features=hooks"])
        .args(["--profile=ebpf", "--target", TARGET, "-Zbuild-std=core"])
        .args(["-Ztrim-paths", "--config=profile.ebpf.trim-paths='all'"])
        .env("RUSTC_BOOTSTRAP", "1")
        .env("CARGO_INCREMENTAL", "0")
        .env("CARGO_ENCODED_RUSTFLAGS", rustflags.join("\x1f"))
        .env("CARGO_TARGET_BPFEL_UNKNOWN_NONE_LINKER", linker)
        // Cargo has no other way to take the sources from outside the toolchain.
        .env(
            "__CARGO_TESTS_ONLY_SRC_ROOT",
            sysroot.join(toolchain::LIBRARY),
        );
    rustc_wrapper::install(&mut cargo)?;
    Ok(cargo)
}

fn compile() -> Result<Vec<u8>> {
    cargo_for_bpf("build")?.run()?;
    let linked = paths::target()?.join(TARGET).join("ebpf/hooks");
    let stripped = linked.with_extension("stripped");
    // DWARF is only the linker's raw material for BTF, which stays.
    Command::new(toolchain::llvm_bin()?.join("llvm-objcopy"))
        .arg("--strip-debug")
        .args([&linked, &stripped])
        .run()?;
    Ok(fs::read(stripped)?)
}

fn crate_dir() -> PathBuf {
    paths::workspace().join("chaos-ebpf")
}

/// A new modification time alone would make cargo rebuild pgchaos.
fn write_if_changed(path: &Path, bytes: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    fs::write(path, bytes).with_context(|| format!("writing {}", path.display()))
}
