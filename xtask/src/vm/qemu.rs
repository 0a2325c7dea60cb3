//! The emulator, and the machine that it presents.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;

use super::debian;
use super::kernel::Kernel;
use crate::{paths, setup};

const PROGRAM: &str = "qemu-system-x86_64";
const PACKAGE: &str = "qemu-system-x86";

pub enum Qemu {
    Installed(PathBuf),
    /// Unpacked under this folder: installing it would remove QEMU tools of another version.
    Unpacked(PathBuf),
}

impl Qemu {
    pub fn find_or_fetch() -> Result<Self> {
        if let Some(program) = setup::program(PROGRAM) {
            return Ok(Self::Installed(program));
        }
        let root = paths::cached(PACKAGE, |root| {
            eprintln!(
                "xtask: unpacking {PACKAGE} into {} to run the guests",
                root.display()
            );
            debian::unpack(&debian::with_missing_dependencies(PACKAGE)?, root)
        })?;
        Ok(Self::Unpacked(root))
    }

    /// A machine without a network device or a disk. It can write only to `exchange`.
    pub fn machine(&self, kernel: &Kernel, memory_gib: u32, exchange: &Path) -> Command {
        let mut qemu = self.command();
        qemu.current_dir(exchange)
            .stdin(Stdio::null())
            .args(["-nodefaults", "-no-user-config", "-no-reboot"])
            .args(["-display", "none", "-nic", "none", "-smp", "2"])
            .args(["-m", &format!("{memory_gib}G")])
            .args(accelerator())
            .args(["-serial", "file:console", "-initrd", "initramfs"])
            .args([
                "-append",
                // On a busy host the check of the timer fails, and the kernel panics.
                "console=ttyS0 quiet panic=-1 oops=panic mitigations=off no_timer_check",
            ])
            .arg("-kernel")
            .arg(kernel.image())
            .arg("-virtfs")
            .arg("local,mount_tag=host,path=/,readonly=on,security_model=none,multidevs=remap")
            .arg("-virtfs")
            .arg("local,mount_tag=exchange,path=.,security_model=none");
        qemu
    }

    fn command(&self) -> Command {
        let root = match self {
            Self::Installed(program) => return Command::new(program),
            Self::Unpacked(root) => root,
        };
        let libraries = root.join("usr/lib/x86_64-linux-gnu");
        let mut search_path = libraries.clone().into_os_string();
        search_path.push(":");
        search_path.push(root.join("lib/x86_64-linux-gnu"));

        let mut qemu = Command::new(root.join("usr/bin").join(PROGRAM));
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
