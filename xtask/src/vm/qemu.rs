//! The emulator, and the machine that it presents.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;

use super::arch::Arch;
use super::debian;
use super::kernel::Kernel;
use crate::{paths, setup};

/// The emulator's program, and Debian's package of it.
fn names(arch: Arch) -> (&'static str, &'static str) {
    match arch {
        Arch::Amd64 => ("qemu-system-x86_64", "qemu-system-x86"),
        Arch::Arm64 => ("qemu-system-aarch64", "qemu-system-arm"),
    }
}

/// The core of common arm64 servers. It has 16 KiB pages, and is far quicker to emulate than `max`.
const ARM64_BOARD: &[&str] = &["-machine", "virt", "-cpu", "neoverse-n1", "-accel", "tcg"];

pub enum Qemu {
    Installed(PathBuf),
    /// Unpacked under this folder: installing it would remove QEMU tools of another version.
    Unpacked(PathBuf),
}

impl Qemu {
    pub fn find_or_fetch(arch: Arch) -> Result<Self> {
        let (program, package) = names(arch);
        if let Some(program) = setup::program(program) {
            return Ok(Self::Installed(program));
        }
        let root = paths::cached(package, |root| {
            eprintln!(
                "xtask: unpacking {package} into {} to run the guests",
                root.display()
            );
            debian::unpack(&debian::with_missing_dependencies(package)?, root)
        })?;
        Ok(Self::Unpacked(root))
    }

    /// A machine without a network device or a disk. It can write only to `exchange`.
    pub fn machine(&self, kernel: &Kernel, memory_gib: u32, exchange: &Path) -> Command {
        let (board, console) = match kernel.arch {
            Arch::Amd64 => (accelerator(), "ttyS0"),
            Arch::Arm64 => (ARM64_BOARD, "ttyAMA0"),
        };
        let mut qemu = self.command(kernel.arch);
        qemu.current_dir(exchange)
            .stdin(Stdio::null())
            .args(["-nodefaults", "-no-user-config", "-no-reboot"])
            .args(["-display", "none", "-nic", "none"])
            .args(["-m", &format!("{memory_gib}G")])
            .args(board)
            .args(["-serial", "file:console", "-initrd", "initramfs"])
            .args([
                "-append",
                // On a busy host the check of the timer fails, and the kernel panics.
                &format!(
                    "console={console} quiet panic=-1 oops=panic mitigations=off no_timer_check"
                ),
            ])
            .arg("-kernel")
            .arg(kernel.image())
            .arg("-virtfs")
            .arg("local,mount_tag=host,path=/,readonly=on,security_model=none,multidevs=remap")
            .arg("-virtfs")
            .arg("local,mount_tag=exchange,path=.,security_model=none");
        qemu
    }

    fn command(&self, arch: Arch) -> Command {
        let root = match self {
            Self::Installed(program) => return Command::new(program),
            Self::Unpacked(root) => root,
        };
        let libraries = root.join("usr/lib/x86_64-linux-gnu");
        let mut search_path = libraries.clone().into_os_string();
        search_path.push(":");
        search_path.push(root.join("lib/x86_64-linux-gnu"));

        let mut qemu = Command::new(root.join("usr/bin").join(names(arch).0));
        qemu.env("LD_LIBRARY_PATH", search_path)
            .env("QEMU_MODULE_DIR", libraries.join("qemu"));
        for firmware in ["usr/share/qemu", "usr/share/seabios"] {
            qemu.arg("-L").arg(root.join(firmware));
        }
        qemu
    }
}

/// Some sandboxes have a /dev/kvm without the processor's support, and a stock kernel hangs on it.
fn accelerator() -> &'static [&'static str] {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let supported = cpuinfo
        .split_whitespace()
        .any(|flag| flag == "vmx" || flag == "svm");
    let permitted = File::options()
        .read(true)
        .write(true)
        .open("/dev/kvm")
        .is_ok();
    if supported && permitted {
        &["-accel", "kvm", "-accel", "tcg"]
    } else {
        &["-accel", "tcg"]
    }
}
