//! A container that an engine has named, once it is found among this host's processes.

use std::path::{Path, PathBuf};

use procfs::FromRead;
use procfs::process::{Stat, StatFlags};

use super::container::{Container, by_cgroup};
use super::{Cgroup, Hierarchy, Process};

#[derive(Clone, Debug)]
pub struct LocalContainer {
    pub name: String,
    id: String,
    pub first: Process,
    /// The folder of its own cgroup, which it gets again when it is restarted.
    cgroup: Option<PathBuf>,
}

impl LocalContainer {
    /// The engine's PID is not taken on trust: from an engine on another machine or in a
    /// container, it would name some other process here.
    pub fn find(container: Container, hierarchy: &Hierarchy) -> Option<Self> {
        let by_pid = |container: Container| {
            let first = Process::get(container.pid)?;
            let cgroup = container.cgroup(hierarchy).map(|it| it.folder);
            (cgroup.is_some() || shows_id(first.pid, &container.id)).then_some(Self {
                name: container.name,
                id: container.id,
                first,
                cgroup,
            })
        };
        by_pid(container.clone()).or_else(|| {
            let pid = by_cgroup(hierarchy, &container.id).first()?.pid;
            by_pid(Container { pid, ..container })
        })
    }

    pub fn replaces(&self, older: &Self) -> bool {
        self.name == older.name || self.id == older.id
    }

    /// Since the engine named it. A restart ends that.
    pub fn is_running(&self) -> bool {
        self.first.is_running()
    }

    pub fn has_cgroup(&self) -> bool {
        self.cgroup.is_some()
    }

    /// Where the engine makes its containers' cgroups.
    pub fn parent_folder(&self) -> Option<&Path> {
        self.cgroup.as_ref()?.parent()
    }

    /// `None` while it is stopped. After a restart this tells sooner than the engine does.
    pub fn cgroup(&self, hierarchy: &Hierarchy) -> Option<Cgroup> {
        let cgroup = hierarchy.get(self.cgroup.as_ref()?)?;
        let has_restarted = || cgroup.pids().into_iter().any(is_containers_program);
        (self.is_running() || has_restarted()).then_some(cgroup)
    }
}

/// For a container with no cgroup in the v2 hierarchy. Its id is in the path of a v1 cgroup, or in
/// those of the files that the engine mounts into it, such as `/etc/hostname`.
fn shows_id(pid: u32, id: &str) -> bool {
    let text = |file| {
        let bytes = Process::read(pid, file).ok().flatten().unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    };
    let is_from_its_folder =
        |mount: &str| mount.split(' ').nth(3).is_some_and(|it| it.contains(id));
    !id.is_empty()
        && (text("cgroup").contains(id) || text("mountinfo").lines().any(is_from_its_folder))
}

/// The runtime's own processes are in the cgroup first, and a fault on them would fail the start.
/// The container's program has a PID namespace of its own, and has called `exec` since its fork.
fn is_containers_program(pid: u32) -> bool {
    let pids = Process::status(pid).and_then(|status| status.nspid);
    let flags = Stat::from_file(format!("/proc/{pid}/stat")).map(|stat| stat.flags);
    pids.is_some_and(|pids| pids.len() > 1)
        && flags.is_ok_and(|flags| flags & StatFlags::PF_FORKNOEXEC.bits() == 0)
}

#[test]
fn a_pid_from_another_machine_is_not_taken_for_the_local_process() {
    let container = Container {
        name: "worker".into(),
        id: "5ca1ab1e".repeat(8),
        pid: std::process::id(),
    };
    assert!(LocalContainer::find(container, &Hierarchy::find().unwrap()).is_none());
}
