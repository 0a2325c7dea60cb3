//! pgchaos in a pod.
//!
//! A container that is not privileged has a cgroup namespace of its own, and the runtime kills all
//! that is in it when the container ends. The guardian has to live outside, to undo the faults then.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;

use nix::sched::{CloneFlags, setns};

use super::cgroup::pod_folder;
use crate::target::{Hierarchy, Process};

/// The kernel's `PROC_CGROUP_INIT_INO`.
const FIRST_CGROUP_NAMESPACE: u64 = 0xefff_fffb;

/// Whether pgchaos sees the node's cgroups, but would make its own inside its pod's.
fn is_confined_to_pod() -> bool {
    let own = fs::metadata("/proc/thread-self/ns/cgroup");
    own.is_ok_and(|own| own.ino() != FIRST_CGROUP_NAMESPACE)
        && Process::sees_the_hosts_pids()
        && Hierarchy::find().is_ok_and(|it| pod_folder(it.namespace_root()).is_some())
}

/// Joins the node's cgroup namespace, if pgchaos is in a pod. It moves only this thread and what
/// that starts later, so it has to be called before there is another.
pub fn leave_pods_cgroup_namespace() -> io::Result<()> {
    if is_confined_to_pod() {
        setns(
            File::open("/proc/1/ns/cgroup")?,
            CloneFlags::CLONE_NEWCGROUP,
        )?;
    }
    Ok(())
}
