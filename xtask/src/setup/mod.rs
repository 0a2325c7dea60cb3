//! Installs what a task needs and the host lacks.

mod locate;
pub mod needs;
mod packages;

use anyhow::{Result, bail};

pub use locate::{llvm_bin, program, static_busybox};
use packages::Manager;
pub use packages::refresh_apt_lists;

use crate::paths;

/// Something that a task cannot do without.
pub struct Need {
    pub what: &'static str,
    pub why: &'static str,
    pub probe: Probe,
    pub source: Source,
}

/// How to tell that a need is met.
pub enum Probe {
    Program(&'static str),
    Custom(fn() -> bool),
}

/// Where to get it.
pub enum Source {
    /// Package names for each package manager; none where the distribution has no such package.
    System {
        apt: &'static [&'static str],
        dnf: &'static [&'static str],
        pacman: &'static [&'static str],
    },
}

impl Need {
    fn is_met(&self) -> bool {
        match self.probe {
            Probe::Program(name) => program(name).is_some(),
            Probe::Custom(probe) => probe(),
        }
    }
}

pub fn ensure(needs: &[Need]) -> Result<()> {
    if needs.iter().all(Need::is_met) {
        return Ok(());
    }
    let _lock = paths::lock("packages")?;
    let missing: Vec<&Need> = needs.iter().filter(|need| !need.is_met()).collect();

    let manager = Manager::detect();
    let mut packages = Vec::new();
    for need in &missing {
        let names = manager.map_or(&[][..], |manager| manager.packages(&need.source));
        if !names.is_empty() {
            let (what, why) = (need.what, need.why);
            eprintln!("xtask: installing {what} ({}) {why}", names.join(", "));
            packages.extend(names);
        }
    }
    let installed = match manager {
        Some(manager) if !packages.is_empty() => manager.install(&packages),
        _ => Ok(()),
    };

    let unmet: Vec<String> = (missing.iter().filter(|need| !need.is_met()))
        .map(|need| format!("\n  - {}, {}", need.what, need.why))
        .collect();
    if !unmet.is_empty() {
        let cause = installed.err().map(|error| format!("{error:#}\n"));
        let (cause, unmet) = (cause.unwrap_or_default(), unmet.concat());
        bail!("{cause}install these by hand, then try again:{unmet}");
    }
    Ok(())
}
