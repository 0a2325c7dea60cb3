//! What a target consists of at one moment.

use super::pods::container_pids;
use super::{Cgroup, Process};

#[derive(Debug, Default)]
pub struct Scan {
    /// Cgroups whose every process is the target's, and is an agent once it connects.
    pub cgroups: Vec<Cgroup>,
    pub candidates: Vec<Agent>,
    /// Pods in which no container runs just now. They are covered all the same, so that a container
    /// that starts or restarts there is hit from its first packet.
    pub vacant: Vec<Agent>,
}

/// An agent, or in a target cgroup a process that may become one.
#[derive(Clone, Debug)]
pub struct Agent {
    pub identity: Identity,
    pub name: String,
    /// It is in the target's share, and so is hit. Decided when it joins.
    pub chosen: bool,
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
    /// Lasting too, but its cgroup also holds processes of the runtime, which are not the agent's.
    Pod(String),
}

impl Agent {
    pub fn of_process(process: &Process) -> Self {
        Self {
            identity: Identity::Process(process.pid, process.start_time),
            ..Self::lasting(format!("{}-{}", process.comm, process.pid), None)
        }
        .with_processes(std::slice::from_ref(process))
    }

    pub fn with_processes(mut self, processes: &[Process]) -> Self {
        self.pids = processes.iter().map(|it| it.pid).collect();
        self.births = processes.iter().map(|it| (it.pid, it.start_time)).collect();
        self
    }

    /// A started command's PIDs are known only to its cgroup.
    pub fn current_pids(&self) -> Vec<u32> {
        match (&self.cgroup, &self.identity) {
            (Some(pod), Identity::Pod(_)) => container_pids(pod),
            (Some(cgroup), _) => cgroup.pids(),
            (None, _) => self.pids.clone(),
        }
    }

    pub fn of_pod(name: String, cgroup: Cgroup) -> Self {
        Self {
            identity: Identity::Pod(name.clone()),
            pids: container_pids(&cgroup),
            cgroup: Some(cgroup),
            ..Self::lasting(name, None)
        }
    }

    pub fn lasting(name: String, cgroup: Option<Cgroup>) -> Self {
        Self {
            identity: Identity::Lasting(name.clone()),
            name,
            pids: cgroup.iter().flat_map(Cgroup::pids).collect(),
            births: Vec::new(),
            chosen: false,
            cgroup,
        }
    }
}
