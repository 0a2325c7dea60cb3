//! What an arm64 guest has in place of the host's programs.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use super::arch::Arch;
use super::debian;
use super::job::Additions;
use crate::paths;
use crate::process::Run;

/// All that pgchaos and the suite run. They are only unpacked: no package's script runs.
const PACKAGES: &[&str] = &[
    "bash",
    "busybox-static",
    "coreutils",
    "dash",
    "grep",
    "iproute2",
    "kmod",
    "libc-bin",
    "mount",
    "nftables",
    "openssl",
    "postgresql",
    "sed",
    "util-linux",
];

/// Mounts Debian's arm64 programs over the host's `/usr`. The rest of the host's files stay.
pub fn additions() -> Result<Additions> {
    for folder in [paths::workspace(), paths::target()?, paths::cache()?] {
        ensure!(
            !folder.canonicalize()?.starts_with("/usr"),
            "an arm64 guest has a /usr of its own, and so cannot see {}; move that elsewhere",
            folder.display()
        );
    }
    // The host's PATH may lead to x86-64 programs, and its locale is not among the packages.
    let variables = [("PATH", "/usr/sbin:/usr/bin"), ("LANG", "C.UTF-8")];
    Ok(Additions {
        usr: Some(usr()?),
        variables: Vec::from(variables.map(|(name, value)| (name.into(), value.into()))),
        ..Additions::default()
    })
}

pub fn busybox() -> Result<PathBuf> {
    Ok(usr()?.join("bin/busybox"))
}

fn usr() -> Result<PathBuf> {
    // A changed list gets a folder of its own.
    let digest = BuildHasherDefault::<fnv::FnvHasher>::default().hash_one(PACKAGES);
    let root = paths::cached(&format!("debian-arm64-{digest:016x}"), |root| {
        eprintln!(
            "xtask: unpacking Debian's arm64 programs into {} for a guest to run",
            root.display()
        );
        let packages = debian::with_dependencies(Arch::Arm64, PACKAGES)?;
        debian::unpack_for(Arch::Arm64, &packages, root)?;
        // Debian 12's packages still fill these, which on the host are links into /usr.
        for folder in ["bin", "sbin", "lib"] {
            let mut merge = Command::new("cp");
            merge.args(["--archive", "--link", folder, "usr/"]);
            merge.current_dir(root).run()?;
            fs::remove_dir_all(root.join(folder))?;
        }
        Ok(())
    })?;
    Ok(root.join("usr"))
}
