//! Finds programs where distributions put them, which is not always on PATH.

use std::path::PathBuf;
use std::process::Command;

use crate::process::Run;

/// Looks on PATH, then in the folders that only root's PATH has.
pub fn program(name: &str) -> Option<PathBuf> {
    which::which(name)
        .or_else(|_| which::which_in(name, Some("/usr/local/sbin:/usr/sbin:/sbin"), "/"))
        .ok()
}

/// The `bin` folder of an LLVM 22 that has its headers. It must match rustc's major version,
/// whose bitcode bpf-linker reads.
pub fn llvm_bin() -> Option<PathBuf> {
    let candidates = [
        "llvm-config-22",
        "/usr/lib/llvm-22/bin/llvm-config",
        "/usr/lib64/llvm22/bin/llvm-config",
        "/usr/lib/llvm22/bin/llvm-config",
        "llvm-config",
    ];
    candidates.into_iter().find_map(|name| {
        let answer = Command::new(program(name)?)
            .args(["--version", "--bindir", "--includedir"])
            .read()
            .ok()?;
        let [version, bin, include] = answer.lines().collect::<Vec<_>>()[..] else {
            return None;
        };
        let has_headers = PathBuf::from(include).join("llvm-c/Core.h").exists();
        (version.starts_with("22.") && has_headers).then(|| bin.into())
    })
}
