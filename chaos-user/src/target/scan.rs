//! What a target consists of at one moment.

use super::{Cgroup, Process};

#[derive(Debug, Default)]
pub struct Scan {
    /// Cgroups whose every process is the target's, and is an agent once it connects.
    pub cgroups: Vec<Cgroup>,
    pub candidates: Vec<Candidate>,
}

/// An agent, or in a target cgroup a process that may become one.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub identity: Identity,
    pub name: String,
    /// The cgroup that is all its own, if it has one.
    pub cgroup: Option<Cgroup>,
    pub pids: Vec<u32>,
    /// Without a cgroup, each PID with its start time: a PID alone may be reused by another process.
    pub births: Vec<(u32, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Identity {
    /// Its PID and its start time.
    Process(u32, u64),
    /// A started command, a unit or a container is the same agent after a restart.
    Lasting(String),
}

impl Candidate {
    pub fn of_process(process: &Process) -> Self {
        Self {
            identity: Identity::Process(process.pid, process.start_time),
            name: format!("{}-{}", process.comm, process.pid),
            cgroup: None,
            pids: vec![process.pid],
            births: vec![(process.pid, process.start_time)],
        }
    }

    pub fn with_processes(self, processes: &[Process]) -> Self {
        let births = processes.iter().map(|it| (it.pid, it.start_time));
        Self {
            pids: processes.iter().map(|it| it.pid).collect(),
            births: births.collect(),
            ..self
        }
    }

    pub fn lasting(name: String, cgroup: Option<Cgroup>) -> Self {
        Self {
            identity: Identity::Lasting(name.clone()),
            name,
            pids: cgroup.iter().flat_map(Cgroup::pids).collect(),
            births: Vec::new(),
            cgroup,
        }
    }
}
