//! What a user has: stable Rust and a C compiler. No bpf-linker, no LLVM and no rust-src.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::paths;
use crate::process::{Run, forget_own_package};

/// All that is on PATH, besides cargo and rustc.
const PROGRAMS: [&str; 4] = ["cc", "as", "ar", "ld"];

pub struct PlainRust {
    toolchain: PathBuf,
    target: PathBuf,
}

impl PlainRust {
    /// Copies the parts of this toolchain that a minimal one has. rustc finds its sysroot from
    /// where it really is, so links would not do.
    pub fn assemble() -> Result<Self> {
        let ask = |flag| Command::new("rustc").arg(flag).read();
        let version = ask("--version")?;
        let is_stable = !version.contains("nightly") && !version.contains("beta");
        ensure!(is_stable, "this takes stable Rust, and not {version}");

        let folder = paths::target()?.join("try-install");
        let toolchain = folder.join("toolchain");
        if toolchain.exists() {
            fs::remove_dir_all(&toolchain)?;
        }
        fs::create_dir_all(&toolchain)?;
        let sysroot = PathBuf::from(ask("--print=sysroot")?);
        Command::new("cp")
            .args(["--archive", "--parents", "bin/cargo", "bin/rustc"])
            .args(compilers_libraries(&sysroot)?)
            .arg(format!("lib/rustlib/{}", ask("--print=host-tuple")?))
            .arg(&toolchain)
            .current_dir(sysroot)
            .run()?;
        for name in PROGRAMS {
            let program = which::which(name).with_context(|| format!("{name} is not on PATH"))?;
            symlink(program, toolchain.join("bin").join(name))?;
        }
        let target = folder.join("target");
        Ok(Self { toolchain, target })
    }

    /// Every build shares one target folder, so that the dependencies are compiled once.
    pub fn cargo(&self) -> Command {
        let mut cargo = Command::new(self.toolchain.join("bin/cargo"));
        forget_own_package(&mut cargo);
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("RUST") || text == "CARGO" || text == "LD_LIBRARY_PATH" {
                cargo.env_remove(&name);
            }
        }
        cargo
            .env("PATH", self.toolchain.join("bin"))
            .env("CARGO_TARGET_DIR", &self.target);
        cargo
    }
}

/// Relative to the sysroot.
fn compilers_libraries(sysroot: &Path) -> Result<Vec<PathBuf>> {
    let names = fs::read_dir(sysroot.join("lib"))?
        .flatten()
        .map(|entry| entry.file_name());
    let is_rustcs = |name: &str| name.starts_with("librustc_") || name.starts_with("libLLVM");
    let names = names.filter(|name| is_rustcs(&name.to_string_lossy()));
    Ok(names.map(|name| Path::new("lib").join(name)).collect())
}
