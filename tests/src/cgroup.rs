//! A cgroup of the test's own. Outside a guest, pgchaos is aimed at no process anywhere else.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use crate::host;
use crate::wait::comes_true;

pub struct Cgroup {
    path: PathBuf,
}

impl Cgroup {
    /// Where cgroup v2 is mounted, which is not /sys/fs/cgroup on a host that also has v1.
    pub fn mount() -> PathBuf {
        let mounts = procfs::process::Process::myself().unwrap().mountinfo();
        let mut mounts = mounts.unwrap().into_iter();
        let unified = mounts.find(|mount| mount.fs_type == "cgroup2");
        unified.expect("these tests need cgroup v2").mount_point
    }

    pub fn create() -> Self {
        host::require_root();
        Self::at(Self::mount().join(host::unique_name()))
    }

    /// One that a run of the test's own made, and failed to remove.
    pub fn claim(path: PathBuf) -> Self {
        Self { path }
    }

    pub fn child(&self, name: &str) -> Self {
        Self::at(self.path.join(name))
    }

    fn at(path: PathBuf) -> Self {
        fs::create_dir(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        Self { path }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn name(&self) -> &str {
        self.path.file_name().unwrap().to_str().unwrap()
    }

    pub fn adopt(&self, pid: u32) {
        fs::write(self.path.join("cgroup.procs"), pid.to_string()).unwrap();
    }
}

impl fmt::Display for Cgroup {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(formatter)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        destroy(&self.path);
    }
}

/// Kills whatever is in the cgroup, and removes it with its descendants.
pub(crate) fn destroy(cgroup: &Path) {
    let _ = fs::write(cgroup.join("cgroup.kill"), "1");
    if !comes_true(|| !cgroup.exists() || remove_tree(cgroup).is_ok()) {
        eprintln!("could not remove {}", cgroup.display());
    }
}

fn remove_tree(cgroup: &Path) -> io::Result<()> {
    for entry in fs::read_dir(cgroup)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_tree(&entry.path())?;
        }
    }
    fs::remove_dir(cgroup)
}
