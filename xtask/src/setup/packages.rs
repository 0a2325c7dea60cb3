//! The distributions' package managers.

use anyhow::Result;

use super::{Source, program};
use crate::process::Run;
use crate::root;

#[derive(Clone, Copy)]
pub enum Manager {
    Apt,
    Dnf,
    Pacman,
}

impl Manager {
    pub fn detect() -> Option<Self> {
        let managers = [
            ("apt-get", Self::Apt),
            ("dnf", Self::Dnf),
            ("pacman", Self::Pacman),
        ];
        let found = |(name, manager)| program(name).map(|_| manager);
        managers.into_iter().find_map(found)
    }

    pub fn packages(self, source: &Source) -> &'static [&'static str] {
        let Source::System { apt, dnf, pacman } = source;
        match self {
            Self::Apt => apt,
            Self::Dnf => dnf,
            Self::Pacman => pacman,
        }
    }

    pub fn install(self, packages: &[&str]) -> Result<()> {
        let (program, args): (_, &[&str]) = match self {
            Self::Apt => {
                refresh_apt_lists();
                ("env", APT_INSTALL)
            }
            Self::Dnf => ("dnf", &["install", "--assumeyes"]),
            Self::Pacman => ("pacman", &["--sync", "--needed", "--noconfirm"]),
        };
        root::command(program)?.args(args).args(packages).run()
    }
}

const APT_INSTALL: &[&str] = &[
    "DEBIAN_FRONTEND=noninteractive",
    "apt-get",
    "install",
    "-qq",
    "--no-install-recommends",
    "--no-remove",
    "--option=DPkg::Lock::Timeout=300",
];

/// Only warns: one unreachable third-party repository fails the update but not what follows.
pub fn refresh_apt_lists() {
    if let Err(error) =
        root::command("apt-get").and_then(|mut apt| apt.args(["update", "-qq"]).run())
    {
        eprintln!("xtask: {error:#}; going on with the package lists at hand");
    }
}
