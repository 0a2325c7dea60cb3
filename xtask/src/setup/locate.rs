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

/// Whether a server can be started. The clients alone, which many hosts have, are not enough.
pub fn has_postgres_server() -> bool {
    let subfolders = |parent| std::fs::read_dir(parent).into_iter().flatten().flatten();
    let debian = subfolders("/usr/lib/postgresql");
    let red_hat = subfolders("/usr")
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("pgsql-"));
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&search_path)
        .chain(debian.chain(red_hat).map(|entry| entry.path().join("bin")))
        .any(|bin| bin.join("initdb").exists() && bin.join("postgres").exists())
}

/// A busybox that runs where there are no libraries: in an initramfs or an empty container.
pub fn static_busybox() -> Option<PathBuf> {
    let busybox = program("busybox")?;
    // ldd fails on a program that is not linked dynamically.
    let ldd = Command::new("ldd").arg(&busybox).output().ok()?;
    (!ldd.status.success()).then_some(busybox)
}

/// Debian's Python has `venv` but, until python3-venv is installed, not the `ensurepip` it calls.
pub fn has_python_venv() -> bool {
    let import = Command::new("python3")
        .args(["-c", "import ensurepip"])
        .output();
    import.is_ok_and(|import| import.status.success())
}
