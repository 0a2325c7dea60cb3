//! The guest suites. To add one, add a row, and a `[[test]]` with `test = false` to tests/Cargo.toml.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use super::arch::Arch;
use super::job::{Additions, Job};
use super::kernel::Series;
use super::{Options, arm64};
use crate::go;
use crate::setup::{self, Need, needs};

pub struct Suite {
    /// As `--suite` takes it.
    pub name: &'static str,
    /// The test target in tests/tests.
    pub binary: &'static str,
    /// What is installed on the host for it.
    needs: &'static [Need],
    /// Unpacks into the cache what must not be installed, and tells the guest where it is.
    fetch: fn() -> Result<Additions>,
    systemd: bool,
    /// Booted in turn, unless `--kernel` names one.
    kernels: &'static [&'static str],
    processors: u32,
    memory_gib: u32,
    time_limit: Duration,
}

const KERNEL: Suite = Suite {
    name: "kernel",
    binary: "guest",
    needs: &[],
    fetch: || Ok(Additions::default()),
    systemd: false,
    kernels: &["6.1", "6.12"],
    processors: 2,
    memory_gib: 2,
    time_limit: Duration::from_secs(600),
};

const KUBERNETES: Suite = Suite {
    name: "kubernetes",
    binary: "guest_kubernetes",
    fetch: super::kubernetes::fetch,
    kernels: &["6.12"],
    // Each pod has the kernel patch its own code, which QEMU before 8.1 may get wrong with two.
    processors: 1,
    memory_gib: 3,
    time_limit: Duration::from_secs(3600),
    ..KERNEL
};

/// The first is the guest of a command, and all that `--short` runs.
const SUITES: &[Suite] = &[
    KERNEL,
    Suite {
        name: "systemd",
        binary: "guest_systemd",
        needs: needs::GUEST_WITH_SYSTEMD,
        systemd: true,
        kernels: &["6.1"],
        ..KERNEL
    },
    Suite {
        name: "docker",
        binary: "guest_docker",
        needs: needs::GUEST_WITH_DOCKER,
        fetch: super::docker::fetch,
        // Docker then takes the cgroup driver that it has on most hosts.
        systemd: true,
        kernels: &["6.1"],
        memory_gib: 4,
        time_limit: Duration::from_secs(3600),
        ..KERNEL
    },
    Suite {
        name: "tls",
        binary: "guest_tls",
        fetch: || {
            Ok(Additions {
                variables: vec![(go::VARIABLE.into(), go::build()?.into())],
                ..Additions::default()
            })
        },
        ..KERNEL
    },
    KUBERNETES,
    // The kubelet's other cgroup driver.
    Suite {
        name: "kubernetes-systemd",
        needs: needs::GUEST_WITH_SYSTEMD,
        systemd: true,
        kernels: &["6.1"],
        ..KUBERNETES
    },
];

/// Those that read registers or depend on the kernel's build. The others need engines of the host's.
const ON_ARM64: &[Suite] = &[
    Suite {
        fetch: arm64::additions,
        time_limit: Duration::from_secs(1800),
        ..KERNEL
    },
    Suite {
        name: "tls",
        binary: "guest_tls",
        fetch: || {
            let mut additions = arm64::additions()?;
            let program = (go::VARIABLE.into(), go::build_for_arm64()?.into());
            additions.variables.push(program);
            Ok(additions)
        },
        time_limit: Duration::from_secs(1800),
        ..KERNEL
    },
];

impl Suite {
    /// The first is as in [`SUITES`].
    pub fn of(arch: Arch) -> &'static [Self] {
        match arch {
            Arch::Amd64 => SUITES,
            Arch::Arm64 => ON_ARM64,
        }
    }

    pub fn named(arch: Arch, name: &str) -> Result<&'static Self> {
        let suites = Self::of(arch);
        suites.iter().find(|it| it.name == name).with_context(|| {
            let names = Vec::from_iter(suites.iter().map(|it| it.name)).join(" or ");
            let on = if arch == Arch::Arm64 { " on arm64" } else { "" };
            format!("there is no suite {name}{on}; choose {names}")
        })
    }

    pub fn chosen(options: &Options) -> Vec<&'static Self> {
        match options.suite {
            Some(suite) => vec![suite],
            None if options.short => vec![&Self::of(options.arch)[0]],
            None => Self::of(options.arch).iter().collect(),
        }
    }

    pub fn kernels(&self, options: &Options) -> Vec<&'static Series> {
        let mut kernels = options.kernels.clone();
        if kernels.len() > 1 {
            kernels.retain(|series| self.kernels.contains(&series.name));
        }
        kernels
    }

    pub fn time_limit(&self, options: &Options) -> Duration {
        options.time_limit.unwrap_or(self.time_limit)
    }

    /// Installs and fetches what the suite's guest needs.
    pub fn job(&self, command: Vec<OsString>, folder: PathBuf, pgchaos: PathBuf) -> Result<Job> {
        setup::ensure(self.needs)?;
        Ok(Job {
            command,
            folder,
            pgchaos,
            systemd: self.systemd,
            processors: self.processors,
            memory_gib: self.memory_gib,
            additions: (self.fetch)()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn boots(line: &str) -> Vec<String> {
        let words = Vec::from_iter(line.split_whitespace().map(OsString::from));
        let options = Options::parse(&words).unwrap();
        let of_suite = |suite: &'static Suite| {
            let kernels = suite.kernels(&options).into_iter();
            kernels.map(|series| format!("{} {}", suite.name, series.name))
        };
        Vec::from_iter(Suite::chosen(&options).into_iter().flat_map(of_suite))
    }

    #[test]
    fn flags_choose_the_suites_and_their_kernels() {
        assert_eq!(boots("")[..3], ["kernel 6.1", "kernel 6.12", "systemd 6.1"]);
        assert_eq!(boots("--short"), ["kernel 6.1"]);
        assert_eq!(boots("--systemd --kernel 6.12"), ["systemd 6.12"]);
        assert_eq!(boots("--suite tls --arch arm64"), ["tls 6.1", "tls 6.12"]);
        for suite in SUITES {
            let alone = boots(&format!("--suite {}", suite.name));
            assert_eq!(alone.len(), suite.kernels.len(), "{}", suite.name);
        }
    }
}
