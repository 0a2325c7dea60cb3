//! Debian's kernels, and an initramfs that takes one to the host's files.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::arch::Arch;
use super::{arm64, debian};
use crate::process::Run;
use crate::{paths, setup};

pub struct Series {
    pub name: &'static str,
    pub arch: Arch,
    meta_package: &'static str,
}

/// Oldest first. The smaller cloud kernels have no 9p.
const SERIES: &[Series] = &[
    Series {
        name: "6.1",
        arch: Arch::Amd64,
        meta_package: "linux-image-amd64",
    },
    Series {
        name: "6.12",
        arch: Arch::Amd64,
        meta_package: "linux-image-6.12-amd64",
    },
    Series {
        name: "6.1",
        arch: Arch::Arm64,
        meta_package: "linux-image-arm64",
    },
    // With pages of 16 KiB, so that one guest's pages are not of 4.
    Series {
        name: "6.12",
        arch: Arch::Arm64,
        meta_package: "linux-image-6.12-arm64-16k",
    },
];

/// What it takes to mount the host's files. From there on the kernel loads modules as it needs them.
const BOOT_MODULES: &[&str] = &["virtio_pci", "9pnet_virtio", "9p", "overlay"];

pub struct Kernel {
    pub release: String,
    pub arch: Arch,
    root: PathBuf,
}

impl Series {
    pub fn of(arch: Arch) -> impl Iterator<Item = &'static Self> {
        SERIES.iter().filter(move |series| series.arch == arch)
    }

    pub fn named(arch: Arch, name: &str) -> Result<&'static Self> {
        Self::of(arch)
            .find(|series| series.name == name)
            .with_context(|| {
                let names: Vec<_> = Self::of(arch).map(|series| series.name).collect();
                format!("there is no kernel {name}; choose {}", names.join(" or "))
            })
    }

    pub fn fetch(&self) -> Result<Kernel> {
        let package = debian::behind_meta_package(self.arch, self.meta_package)?;
        let release = package.trim_start_matches("linux-image-").to_owned();
        ensure!(
            release.starts_with(&format!("{}.", self.name)),
            "{} is {release} here, not {}; the guests need Debian 12's packages",
            self.meta_package,
            self.name
        );
        let root = paths::cached(&package, |root| {
            eprintln!(
                "xtask: unpacking {package} into {} for a guest to boot",
                root.display()
            );
            debian::unpack_for(self.arch, std::slice::from_ref(&package), root)?;
            if !root.join("lib").exists() {
                symlink("usr/lib", root.join("lib"))?;
            }
            kmod("depmod")?
                .arg("--basedir")
                .arg(root)
                .arg(&release)
                .run()
        })?;
        Ok(Kernel {
            release,
            arch: self.arch,
            root,
        })
    }
}

impl Kernel {
    pub fn image(&self) -> PathBuf {
        self.root.join(format!("boot/vmlinuz-{}", self.release))
    }

    pub fn modules(&self) -> PathBuf {
        self.root.join("lib/modules").join(&self.release)
    }

    pub fn write_initramfs(&self, archive: &Path) -> Result<()> {
        let busybox = setup::static_busybox().context("there is no static busybox")?;
        let tree = tempfile::tempdir()?;
        let tree = tree.path();
        let guests_busybox = match self.arch {
            Arch::Amd64 => busybox.clone(),
            Arch::Arm64 => arm64::busybox()?,
        };
        fs::copy(guests_busybox, tree.join("busybox"))?;
        fs::write(tree.join("init"), include_str!("init.sh"))?;
        fs::set_permissions(tree.join("init"), PermissionsExt::from_mode(0o755))?;

        let mut names = String::from("busybox\ninit\n");
        // The numbers keep the order of loading in a shell's glob.
        for (position, module) in self.boot_modules()?.iter().enumerate() {
            let name = format!("module-{position:02}");
            fs::copy(module, tree.join(&name))?;
            names += &format!("{name}\n");
        }

        let mut cpio = Command::new(busybox)
            .args(["cpio", "-o", "-H", "newc"])
            .current_dir(tree)
            .stdin(Stdio::piped())
            .stdout(File::create(archive)?)
            .spawn()?;
        (cpio.stdin.take().context("cpio has no stdin")?).write_all(names.as_bytes())?;
        ensure!(cpio.wait()?.success(), "cpio could not pack the initramfs");
        Ok(())
    }

    /// The files of [`BOOT_MODULES`] and their dependencies, in the order of loading.
    fn boot_modules(&self) -> Result<Vec<PathBuf>> {
        let steps = kmod("modprobe")?
            .args(["--show-depends", "--all", "--config=/dev/null"])
            .args(["--set-version", &self.release, "--dirname"])
            .arg(&self.root)
            .args(BOOT_MODULES)
            .read()?;
        let mut files = Vec::new();
        for file in steps
            .lines()
            .filter_map(|step| step.strip_prefix("insmod "))
        {
            let file = PathBuf::from(file.trim_end());
            if !files.contains(&file) {
                files.push(file);
            }
        }
        Ok(files)
    }
}

fn kmod(tool: &str) -> Result<Command> {
    let path = setup::program(tool).with_context(|| format!("{tool} is missing"))?;
    Ok(Command::new(path))
}
