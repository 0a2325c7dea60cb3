//! Debian packages that are unpacked into the cache and never installed.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::apt::{self, with_usable_lists};
use super::arch::Arch;
use crate::process::Run;

/// The versioned package that a meta package stands for today.
pub fn behind_meta_package(arch: Arch, meta: &str) -> Result<String> {
    let answer = with_usable_lists(arch, || {
        apt::command(arch, "apt-cache")?
            .args(["depends", meta])
            .read()
    })
    .with_context(|| format!("apt does not offer {meta}; Debian 12 on amd64 does"))?;
    let mut dependencies =
        (answer.lines()).filter_map(|line| line.trim().strip_prefix("Depends: "));
    let package = dependencies.next();
    Ok(package
        .with_context(|| format!("{meta} depends on nothing"))?
        .into())
}

/// `package`, and those of its dependencies that the host lacks.
pub fn with_missing_dependencies(package: &str) -> Result<Vec<String>> {
    with_dependencies(Arch::Amd64, &[package])
}

/// The host has nothing of another architecture, so for one these are all the dependencies.
pub fn with_dependencies(arch: Arch, packages: &[&str]) -> Result<Vec<String>> {
    let plan = with_usable_lists(arch, || {
        apt::command(arch, "apt-get")?
            .args(["install", "--simulate", "--no-install-recommends"])
            .args(packages)
            .read()
    })?;
    let name = |line: &str| Some(line.strip_prefix("Inst ")?.split(' ').next()?.to_owned());
    Ok(plan.lines().filter_map(name).collect())
}

pub fn unpack(packages: &[String], into: &Path) -> Result<()> {
    unpack_for(Arch::Amd64, packages, into)
}

pub fn unpack_for(arch: Arch, packages: &[String], into: &Path) -> Result<()> {
    let downloads = into.join("downloads");
    fs::create_dir_all(&downloads)?;
    with_usable_lists(arch, || {
        apt::command(arch, "apt-get")?
            .args(["download", "-qq"])
            .args(packages)
            .current_dir(&downloads)
            .run()
    })?;
    for archive in fs::read_dir(&downloads)? {
        let mut dpkg = Command::new("dpkg-deb");
        dpkg.arg("--extract").arg(archive?.path()).arg(into).run()?;
    }
    Ok(fs::remove_dir_all(downloads)?)
}
