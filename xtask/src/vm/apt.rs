//! Asks apt about one architecture's packages, and leaves the host's dpkg as it is.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::arch::Arch;
use crate::process::Run;
use crate::{paths, setup};

pub fn command(arch: Arch, program: &str) -> Result<Command> {
    Ok(match arch {
        Arch::Amd64 => untranslated(program),
        Arch::Arm64 => for_arm64(program, &paths::cached("apt-arm64", prepare)?),
    })
}

fn untranslated(program: &str) -> Command {
    let mut apt = Command::new(program);
    apt.env("LC_ALL", "C");
    apt
}

/// The host's sources, with the lists in `folder` and a system on which nothing is installed.
fn for_arm64(program: &str, folder: &Path) -> Command {
    let mut apt = untranslated(program);
    apt.arg("--config-file").arg(folder.join("apt.conf"));
    for (option, name) in [
        ("State::Lists", "lists"),
        ("State::status", "status"),
        ("Cache", ""),
    ] {
        apt.arg(format!(
            "--option=Dir::{option}={}",
            folder.join(name).display()
        ));
    }
    apt
}

/// Only warns: a third party's repository may fail the update but not what follows.
fn update(mut apt: Command) {
    if let Err(error) = apt.args(["update", "-qq"]).run() {
        eprintln!("xtask: {error:#}; going on with the package lists at hand");
    }
}

fn prepare(folder: &Path) -> Result<()> {
    // The hooks would tell the host's services of an update that is not the host's.
    const CONFIGURATION: &str = "\
#clear APT::Architectures;
#clear APT::Update;
APT::Architecture \"arm64\";
APT::Architectures { \"arm64\"; };
";
    fs::create_dir_all(folder.join("lists/partial"))?;
    fs::create_dir_all(folder.join("archives/partial"))?;
    fs::write(folder.join("status"), "")?;
    fs::write(folder.join("apt.conf"), CONFIGURATION)?;
    update(for_arm64("apt-get", folder));
    Ok(())
}

/// A new host has no package lists, and old lists name files that the archive has dropped.
pub fn with_usable_lists<T>(arch: Arch, attempt: impl Fn() -> Result<T>) -> Result<T> {
    attempt().or_else(|_| {
        eprintln!("xtask: refreshing apt's package lists to try again");
        match arch {
            Arch::Amd64 => setup::refresh_apt_lists(),
            Arch::Arm64 => update(command(arch, "apt-get")?),
        }
        attempt()
    })
}
