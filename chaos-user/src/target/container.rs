//! Docker and Podman containers.

use std::ffi::OsStr;
use std::fmt::{self, Display, Formatter};
use std::path::Path;

use glob::Pattern;

use super::container_watcher::Search;
use super::engine::{Engines, running_in};
use super::finder::missing;
use super::{Cgroup, Hierarchy};
use crate::experiment::Refusal;

#[derive(Clone, Debug)]
pub struct Container {
    pub name: String,
    pub id: String,
    pub pid: u32,
}

/// `--container`: a name, an id or a glob.
pub struct ByName {
    pattern: Pattern,
    engines: Engines,
}

impl ByName {
    pub fn new(pattern: Pattern) -> Self {
        let engines = Engines::default();
        Self { pattern, engines }
    }
}

impl Display for ByName {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "the container {:?}", self.pattern.as_str())
    }
}

impl Search for ByName {
    fn running(&self, hierarchy: &Hierarchy) -> Result<Vec<Container>, String> {
        let answer = self.engines.find(|engine| {
            let mut found = running_in(engine, &self.pattern)?;
            found.retain(|container| container.answers_to(&self.pattern));
            Ok(found)
        });
        if answer.as_ref().is_ok_and(|found| !found.is_empty()) {
            return answer;
        }
        match by_cgroup(hierarchy, self.pattern.as_str()) {
            found if found.is_empty() => answer,
            found => Ok(found),
        }
    }

    fn why_none(&self) -> Refusal {
        missing(format!(
            "neither Docker nor Podman has a running container {:?} (an id takes at least 6 \
             digits; give a rootless container by its id, with 12)",
            self.pattern.as_str()
        ))
    }

    fn without_an_engine(&self) -> &'static str {
        "Its id, with 12 digits, finds it without an engine."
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

pub(super) fn is_containers_folder(folder: &Path) -> bool {
    let name = folder.file_name().and_then(OsStr::to_str);
    name.and_then(id_in).is_some()
}

/// From `ID`, `docker-ID.scope`, `libpod-ID`, `pod.slice:cri-containerd:ID` and the like; not from
/// Podman's monitor.
fn id_in(cgroup_name: &str) -> Option<&str> {
    let is_id = |word: &&str| word.len() == 64 && word.bytes().all(|it| it.is_ascii_hexdigit());
    let words = cgroup_name.split(['-', '.', ':']);
    words.take_while(|word| *word != "conmon").find(is_id)
}

/// Serves where no engine of root's knows the container, as with rootless Podman.
pub(super) fn by_cgroup(hierarchy: &Hierarchy, id_prefix: &str) -> Vec<Container> {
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
