//! What one run holds on the host, told apart from what other runs hold at the same time.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use aya::programs::ProgramInfo;
use procfs::process::{Process, all_processes};

use crate::{BpfObjects, Cgroup, Event, Pgchaos, Run, cgroup, eventually};

/// Taken while the run is live. On drop it removes what pgchaos failed to.
pub struct Footprint {
    objects: BpfObjects,
    /// Each with its start time, since PIDs are used again.
    processes: BTreeSet<(i32, u64)>,
    pub cgroup: PathBuf,
    runtime: PathBuf,
}

impl Footprint {
    #[track_caller]
    pub fn of(run: &mut Run, pgchaos: &Pgchaos) -> Self {
        let started = run.wait_for(Event::Started);
        run.wait_for(Event::Armed);
        let name = format!("pgchaos-{}", started["run"].as_str().unwrap());
        let runtime = pgchaos.path("runtime");
        let footprint = Self {
            objects: BpfObjects::held_by(run.pid()),
            processes: processes_of(run.pid().cast_signed(), &runtime),
            cgroup: Cgroup::mount().join(name),
            runtime,
        };
        let name = |program: &ProgramInfo| String::from_utf8_lossy(program.name()).into_owned();
        let names: Vec<_> = footprint.objects.programs().iter().map(name).collect();
        assert!(!names.is_empty(), "pgchaos holds no eBPF program");
        let recognisable = |name: &String| name.starts_with("pgchaos_");
        assert!(names.iter().all(recognisable), "{names:?}");
        footprint
    }

    /// pgchaos and whatever it had started, as far as they still run.
    pub fn survivors(&self) -> Vec<Process> {
        let alive = |&(pid, started): &(i32, u64)| {
            let process = Process::new(pid).ok()?;
            let stat = process.stat().ok()?;
            (stat.starttime == started && stat.state != 'Z').then_some(process)
        };
        self.processes.iter().filter_map(alive).collect()
    }

    #[track_caller]
    pub fn assert_gone(&self) {
        eventually("the programs, links and maps are gone", || {
            self.objects.remaining().is_empty()
        });
        eventually("the processes are gone", || self.survivors().is_empty());
        eventually("the run's cgroup is gone", || !self.cgroup.exists());
        eventually("nothing that started later runs", || {
            heirs(&self.runtime).is_empty()
        });
    }
}

impl Drop for Footprint {
    fn drop(&mut self) {
        cgroup::destroy(&self.cgroup);
    }
}

/// The descendants of `root`, and those that left its tree but kept its environment.
fn processes_of(root: i32, runtime: &Path) -> BTreeSet<(i32, u64)> {
    let all: Vec<_> = all_processes()
        .unwrap()
        .flatten()
        .filter_map(|process| Some((process.stat().ok()?, inherits(&process, runtime))))
        .collect();
    let mut family = BTreeSet::new();
    loop {
        let before = family.len();
        for (stat, marked) in &all {
            if stat.pid == root || *marked || family.iter().any(|&(pid, _)| pid == stat.ppid) {
                family.insert((stat.pid, stat.starttime));
            }
        }
        if family.len() == before {
            return family;
        }
    }
}

impl Pgchaos {
    /// Whatever still runs of all that it started with its own environment, guardians included.
    pub fn processes(&self) -> Vec<Process> {
        heirs(&self.path("runtime"))
    }
}

fn heirs(runtime: &Path) -> Vec<Process> {
    let all = all_processes().unwrap().flatten();
    all.filter(|process| inherits(process, runtime)).collect()
}

fn inherits(process: &Process, runtime: &Path) -> bool {
    let environment = process.environ().unwrap_or_default();
    let value = environment.get(OsStr::new("PGCHAOS_RUNTIME_DIR"));
    value.is_some_and(|value| value == runtime)
}
