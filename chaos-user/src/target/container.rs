//! Docker and Podman containers.

use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use glob::Pattern;
use serde::Deserialize;

use super::{Cgroup, Hierarchy};

const ENGINES: [&str; 2] = ["docker", "podman"];
const ASK_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Container {
    pub name: String,
    pub id: String,
    pub pid: u32,
}

/// Asks the engines from a thread of its own, since they take too long for the run's loop.
pub struct Watcher {
    running: Arc<Mutex<Vec<Container>>>,
}

impl Watcher {
    /// Fails with the first name that no running container answers to.
    pub fn start(hierarchy: &Hierarchy, wanted: Vec<Pattern>) -> Result<Self, String> {
        let mut running = Vec::new();
        for pattern in &wanted {
            let found = matching(hierarchy, pattern);
            if found.is_empty() {
                return Err(pattern.to_string());
            }
            running.extend(found);
        }
        let running = Arc::new(Mutex::new(running));
        let (shared, hierarchy) = (Arc::downgrade(&running), hierarchy.clone());
        std::thread::spawn(move || keep_fresh(&shared, &hierarchy, &wanted));
        Ok(Self { running })
    }

    pub fn running(&self) -> Vec<Container> {
        self.running
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }
}

fn keep_fresh(shared: &Weak<Mutex<Vec<Container>>>, hierarchy: &Hierarchy, wanted: &[Pattern]) {
    loop {
        std::thread::sleep(ASK_EVERY);
        let Some(running) = shared.upgrade() else {
            return;
        };
        let found: Vec<_> = wanted
            .iter()
            .flat_map(|pattern| matching(hierarchy, pattern))
            .collect();
        // An engine that fails to answer has not stopped its containers; their processes tell that.
        let mut running = running.lock().unwrap_or_else(PoisonError::into_inner);
        running.retain(|old| found.iter().all(|new| new.name != old.name));
        running.retain(|old| super::Process::get(old.pid).is_some());
        running.extend(found);
    }
}

impl Container {
    /// An engine takes any start of an id, so a missing `db` would be whichever id begins so.
    fn answers_to(&self, pattern: &Pattern) -> bool {
        const SHORTEST_PREFIX: usize = 6;
        let text = pattern.as_str();
        self.name == text || text.len() >= SHORTEST_PREFIX || !self.id.starts_with(text)
    }

    /// `None` where the runtime gave it no cgroup of its own in the v2 hierarchy.
    pub fn cgroup(&self, hierarchy: &Hierarchy) -> Option<Cgroup> {
        let innermost = hierarchy.of_process(self.pid)?;
        let is_its = |name: &&std::path::Path| {
            name.file_name()
                .is_some_and(|last| last.to_string_lossy().contains(&self.id))
        };
        hierarchy.get(innermost.name.ancestors().find(is_its)?)
    }
}

/// The short id of the container that holds this cgroup.
pub fn container_of(cgroup: &Cgroup) -> Option<String> {
    let mut parts = cgroup.name.iter().rev().filter_map(|part| part.to_str());
    parts.find_map(id_in).map(|id| id[..12].to_owned())
}

/// From `ID`, `docker-ID.scope`, `libpod-ID`, `pod.slice:cri-containerd:ID` and the like; not from
/// Podman's monitor.
fn id_in(cgroup_name: &str) -> Option<&str> {
    let mut words = cgroup_name
        .split(['-', '.', ':'])
        .take_while(|word| *word != "conmon");
    words.find(|word| word.len() == 64 && word.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

fn matching(hierarchy: &Hierarchy, pattern: &Pattern) -> Vec<Container> {
    let mut answers = ENGINES.iter().map(|engine| ask(engine, pattern));
    answers
        .find(|found| !found.is_empty())
        .unwrap_or_else(|| by_cgroup(hierarchy, pattern.as_str()))
}

fn ask(engine: &str, pattern: &Pattern) -> Vec<Container> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Inspected {
        id: String,
        name: String,
        state: State,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct State {
        pid: u32,
    }

    let output = |command: &mut Command| {
        let output = command.stdin(Stdio::null()).output();
        output
            .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
            .unwrap_or_default()
    };
    let names: Vec<String> = if Pattern::escape(pattern.as_str()) == pattern.as_str() {
        vec![pattern.to_string()]
    } else {
        let listed = output(Command::new(engine).args(["ps", "--format", "{{.Names}}"]));
        listed
            .lines()
            .filter(|name| pattern.matches(name))
            .map(str::to_owned)
            .collect()
    };
    if names.is_empty() {
        return Vec::new();
    }
    let json = output(
        Command::new(engine)
            .args(["inspect", "--type", "container", "--"])
            .args(names),
    );
    let inspected: Vec<Inspected> = serde_json::from_str(&json).unwrap_or_default();
    let running = inspected
        .into_iter()
        .filter(|container| container.state.pid != 0);
    running
        .map(|Inspected { id, name, state }| Container {
            name: name.trim_start_matches('/').to_owned(),
            id,
            pid: state.pid,
        })
        .filter(|container| container.answers_to(pattern))
        .collect()
}

/// Serves where no engine of root's knows the container, as with rootless Podman.
fn by_cgroup(hierarchy: &Hierarchy, id_prefix: &str) -> Vec<Container> {
    const SHORTEST_ID: usize = 12;
    let found = hierarchy.all().into_iter().filter_map(|cgroup| {
        let id = id_in(cgroup.name.file_name()?.to_str()?)?;
        let name = id[..SHORTEST_ID].to_owned();
        let is_it = id_prefix.len() >= SHORTEST_ID && id.starts_with(id_prefix);
        is_it.then(|| {
            Some(Container {
                name,
                id: id.to_owned(),
                pid: *cgroup.pids().first()?,
            })
        })?
    });
    found.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_name_is_not_taken_for_the_start_of_an_id() {
        let answers = |name: &str, asked| {
            let container = Container {
                name: name.into(),
                id: "db01".repeat(16),
                pid: 1,
            };
            container.answers_to(&Pattern::new(asked).unwrap())
        };
        assert!(!answers("billing", "db") && !answers("billing", "db01"));
        assert!(answers("db", "db") && answers("db", "d*") && answers("billing", "db01db"));
    }

    #[test]
    fn an_id_is_read_from_each_runtimes_cgroup_name() {
        let id = "0123456789abcdef".repeat(4);
        for name in [
            id.clone(),
            format!("docker-{id}.scope"),
            format!("libpod-{id}"),
            format!("kubepods-besteffort-pod0a_1b.slice:cri-containerd:{id}"),
        ] {
            assert_eq!(id_in(&name), Some(id.as_str()));
        }
        assert_eq!(id_in(&format!("libpod-conmon-{id}.scope")), None);
        assert_eq!(id_in("worker.service"), None);
    }
}
