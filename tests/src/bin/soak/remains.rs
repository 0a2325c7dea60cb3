//! Everything that pgchaos could leave behind, and how each is looked for.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pgchaos_tests::{BpfObjects, Cgroup, Pgchaos, none_left};
use procfs::process::Process;

use crate::crew::Hand;
use crate::lane::Lane;

/// What has to be noted while pgchaos lives, to be looked for afterwards.
#[derive(Default)]
pub struct Traces {
    objects: Vec<BpfObjects>,
    runs: BTreeSet<String>,
}

impl Traces {
    pub fn note(&mut self, pid: u32, pgchaos: &Pgchaos) {
        self.runs.extend(names_in(&pgchaos.path("runtime/runs")));
        self.objects.push(BpfObjects::held_by(pid));
    }

    fn cgroups(&self) -> Vec<PathBuf> {
        let (mount, runs) = (Cgroup::mount(), self.runs.iter());
        let paths = runs.map(|run| mount.join(format!("pgchaos-{run}")));
        paths.filter(|path| path.exists()).collect()
    }

    pub fn assert_gone(&self, pgchaos: &Pgchaos, lane: &Lane) {
        none_left("journals", || names_in(&pgchaos.path("runtime/runs")));
        none_left("cgroups", || self.cgroups());
        none_left("processes", || {
            pgchaos.processes().iter().map(Process::cmdline).collect()
        });
        none_left("eBPF objects", || {
            self.objects
                .iter()
                .flat_map(BpfObjects::remaining)
                .collect()
        });
        none_left("temporary files", || names_in(&pgchaos.path("tmp")));
        none_left("nft tables", || {
            let tables = lane.network.run("nft list tables");
            let others = tables.lines().filter(|&table| table != "table inet nat");
            others.map(String::from).collect()
        });
    }
}

/// So that a failed cycle leaves the host as it was.
impl Drop for Traces {
    fn drop(&mut self) {
        self.cgroups().into_iter().map(Cgroup::claim).for_each(drop);
    }
}

/// It runs, in the cgroup where it was started.
pub fn assert_at_liberty(hand: &mut Hand, home: &Cgroup) {
    let pid = hand.process.as_ref().unwrap().pid();
    none_left("restraints on a worker", || {
        if hand.is_dead() {
            return Vec::new();
        }
        let read = |name| fs::read_to_string(home.path().join(name)).unwrap();
        let state = Process::new(pid.cast_signed())
            .unwrap()
            .stat()
            .unwrap()
            .state;
        let is_home = read("cgroup.procs")
            .lines()
            .any(|line| line == pid.to_string());
        let restraints = [
            (state == 'T').then_some("stopped"),
            read("cgroup.events")
                .contains("frozen 1")
                .then_some("frozen"),
            (!is_home).then_some("moved to another cgroup"),
        ];
        restraints.into_iter().flatten().collect()
    });
}

pub fn assert_as_made(cgroup: &Cgroup) {
    none_left("cgroups below a worker's", || {
        let entries = fs::read_dir(cgroup.path()).unwrap().flatten();
        entries
            .map(|entry| entry.path())
            .filter(|path| path.is_dir())
            .collect()
    });
    none_left("claims on a worker's cgroup", || {
        let mut names = [0; 4096];
        let length = rustix::fs::listxattr(cgroup.path(), &mut names[..]).unwrap();
        let names = String::from_utf8_lossy(&names[..length]);
        names
            .split('\0')
            .filter(|name| name.contains("pgchaos"))
            .map(String::from)
            .collect()
    });
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .map(|entry| entry.file_name().display().to_string())
        .collect()
}
