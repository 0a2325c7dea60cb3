//! What one run holds on the host, told apart from what other runs hold at the same time.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use procfs::process::{Process, all_processes};

use crate::{Cgroup, Pgchaos, Run, cgroup, eventually};

/// Taken while the run is live. On drop it removes what pgchaos failed to.
pub struct Footprint {
    /// A link keeps its program loaded, so with the programs the links are gone too.
    programs: BTreeSet<u32>,
    /// Each with its start time, since PIDs are used again.
    processes: BTreeSet<(i32, u64)>,
    pub cgroup: PathBuf,
    runtime: PathBuf,
}

impl Footprint {
    #[track_caller]
    pub fn of(run: &mut Run, pgchaos: &Pgchaos) -> Self {
        let started = run.wait_for("started");
        run.wait_for("armed");
        let name = format!("pgchaos-{}", started["run"].as_str().unwrap());
        let runtime = pgchaos.path("runtime");
        let footprint = Self {
            programs: programs_held_by(run.pid()),
            processes: processes_of(run.pid().cast_signed(), &runtime),
            cgroup: Cgroup::mount().join(name),
            runtime,
        };
        let names = footprint.loaded_programs();
        assert!(!names.is_empty(), "pgchaos holds no eBPF program");
        let recognisable = |name: &String| name.starts_with("pgchaos_");
        assert!(names.iter().all(recognisable), "{names:?}");
        footprint
    }

    fn loaded_programs(&self) -> Vec<String> {
        aya::programs::loaded_programs()
            .flatten()
            .filter(|program| self.programs.contains(&program.id()))
            .map(|program| String::from_utf8_lossy(program.name()).into_owned())
            .collect()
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
        eventually("the programs are gone", || {
            self.loaded_programs().is_empty()
        });
        eventually("the processes are gone", || self.survivors().is_empty());
        eventually("the run's cgroup is gone", || !self.cgroup.exists());
        eventually("nothing that started later runs", || {
            !all_processes()
                .unwrap()
                .flatten()
                .any(|process| inherits(&process, &self.runtime))
        });
    }
}

impl Drop for Footprint {
    fn drop(&mut self) {
        cgroup::destroy(&self.cgroup);
    }
}

fn programs_held_by(pid: u32) -> BTreeSet<u32> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap();
    let program = |info: String| {
        let id = info
            .lines()
            .find_map(|line| line.strip_prefix("prog_id:"))?;
        id.trim().parse().ok()
    };
    descriptors
        .filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok())
        .filter_map(program)
        .collect()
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

fn inherits(process: &Process, runtime: &Path) -> bool {
    let environment = process.environ().unwrap_or_default();
    let value = environment.get(OsStr::new("PGCHAOS_RUNTIME_DIR"));
    value.is_some_and(|value| value == runtime)
}
