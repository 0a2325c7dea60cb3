//! Docker and Podman containers.

use std::ffi::OsStr;
use std::time::Duration;

use glob::Pattern;
use tokio::sync::watch;

use super::engine::running_in;
use super::finder::missing;
use super::{Cgroup, Hierarchy};
use crate::experiment::Refusal;

const ENGINES: [&str; 2] = ["docker", "podman"];
const ASK_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Container {
    pub name: String,
    pub id: String,
    pub pid: u32,
}

/// Asks the engines from a thread of its own, since they take too long for the run's loop.
pub struct Watcher(watch::Receiver<Vec<Container>>);

impl Watcher {
    /// Fails with the first name for which no running container is found.
    pub fn start(hierarchy: &Hierarchy, wanted: Vec<Pattern>) -> Result<Self, Refusal> {
        let mut running = Vec::new();
        for pattern in &wanted {
            let name = pattern.as_str();
            let found = matching(hierarchy, pattern).map_err(|cause| {
                Refusal(format!(
                    "cannot tell whether the container {name:?} runs: {cause}\n\
                     Its id, with 12 digits, finds it without an engine."
                ))
            })?;
            if found.is_empty() {
                return Err(missing(format!(
                    "neither Docker nor Podman has a running container {name:?} (an id takes \
                     at least 6 digits; give a rootless container by its id, with 12)"
                )));
            }
            running.extend(found);
        }
        let ((sender, running), hierarchy) = (watch::channel(running), hierarchy.clone());
        std::thread::spawn(move || keep_fresh(&sender, &hierarchy, &wanted));
        Ok(Self(running))
    }

    pub fn running(&self) -> Vec<Container> {
        self.0.borrow().clone()
    }
}

fn keep_fresh(shared: &watch::Sender<Vec<Container>>, hierarchy: &Hierarchy, wanted: &[Pattern]) {
    let mut has_warned = false;
    std::thread::sleep(ASK_EVERY);
    while !shared.is_closed() {
        let mut found = Vec::new();
        for pattern in wanted {
            match matching(hierarchy, pattern) {
                Ok(containers) => found.extend(containers),
                Err(cause) if !std::mem::replace(&mut has_warned, true) => tracing::warn!(
                    "a container {:?} that starts now may be missed: {cause}",
                    pattern.as_str()
                ),
                Err(_) => {}
            }
        }
        // An engine that fails to answer has not stopped its containers; their processes tell that.
        let mut running = shared.borrow().clone();
        running.retain(|old| found.iter().all(|new| new.name != old.name));
        running.retain(|old| !matches!(super::Process::try_get(old.pid), Ok(None)));
        shared.send_replace([running, found].concat());
        std::thread::sleep(ASK_EVERY);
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
        let is_its = |name: &OsStr| name.to_string_lossy().contains(&self.id);
        let mut names = innermost.name.ancestors();
        hierarchy.get(names.find(|it| it.file_name().is_some_and(is_its))?)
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
    let is_id = |word: &&str| word.len() == 64 && word.bytes().all(|it| it.is_ascii_hexdigit());
    let words = cgroup_name.split(['-', '.', ':']);
    words.take_while(|word| *word != "conmon").find(is_id)
}

/// The error is what the engines said that could not answer, if no other knows the container.
fn matching(hierarchy: &Hierarchy, pattern: &Pattern) -> Result<Vec<Container>, String> {
    let mut errors = Vec::new();
    for engine in ENGINES {
        match running_in(engine, pattern) {
            Ok(mut found) => {
                found.retain(|container| container.answers_to(pattern));
                if !found.is_empty() {
                    return Ok(found);
                }
            }
            Err(error) => errors.push(error),
        }
    }
    match by_cgroup(hierarchy, pattern.as_str()) {
        found if found.is_empty() && !errors.is_empty() => Err(errors.join("; ")),
        found => Ok(found),
    }
}

/// Serves where no engine of root's knows the container, as with rootless Podman.
fn by_cgroup(hierarchy: &Hierarchy, id_prefix: &str) -> Vec<Container> {
    const SHORTEST_ID: usize = 12;
    let found = hierarchy.all().into_iter().filter_map(|cgroup| {
        let id = id_in(cgroup.name.file_name()?.to_str()?);
        let id = id.filter(|id| id_prefix.len() >= SHORTEST_ID && id.starts_with(id_prefix))?;
        let (name, id) = (id[..SHORTEST_ID].to_owned(), id.to_owned());
        let pid = *cgroup.pids().first()?;
        Some(Container { name, id, pid })
    });
    found.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_name_is_not_taken_for_the_start_of_an_id() {
        let answers = |name: &str, asked| {
            let (name, id) = (name.into(), "db01".repeat(16));
            Container { name, id, pid: 1 }.answers_to(&Pattern::new(asked).unwrap())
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
