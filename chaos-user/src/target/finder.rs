//! Looks for a target's processes, each kind of target in its own way.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use glob::Pattern;

use super::census::{Census, Identity, Sighting};
use super::{Cgroup, Hierarchy, Process, container, unit};
use crate::experiment::{Refusal, Selector};

pub enum Finder {
    Cgroups(Vec<String>),
    /// Each with the descendants seen so far, which stay its own when their parent dies.
    Families(Vec<(Sighting, Vec<Process>)>),
    Names(Vec<Pattern>),
    Units(Vec<Pattern>),
    Containers(container::Watcher),
    /// The cgroups that pgchaos made for the commands that it starts.
    Started {
        parent: Cgroup,
        count: u32,
    },
}

impl Finder {
    /// For a target that runs already; `None` for a command. Each thing named must exist.
    pub fn for_running(
        selector: &Selector,
        hierarchy: &Hierarchy,
    ) -> Result<Option<Self>, Refusal> {
        let missing = |what: String| {
            Refusal(format!(
                "{what}.\n`pgchaos ps` shows who is connected to Postgres."
            ))
        };
        if !matches!(selector, Selector::Command(_) | Selector::Nobody)
            && !Process::sees_the_hosts_pids()
        {
            return Err(Refusal::new(
                "pgchaos runs in a PID namespace of its own, so it cannot tell which process the \
                 kernel means.\nRun it on the host or in a container with --pid=host, or let it \
                 start the agents with `-- COMMAND`.",
            ));
        }
        Ok(Some(match selector {
            Selector::Command(_) => return Ok(None),
            Selector::Nobody => Self::Cgroups(Vec::new()),
            Selector::Cgroup(paths) => {
                if let Some(path) = paths
                    .iter()
                    .find(|path| cgroups_matching(hierarchy, path).is_empty())
                {
                    return Err(missing(format!(
                        "there is no cgroup {path:?} under {}",
                        hierarchy.mount().display()
                    )));
                }
                Self::Cgroups(paths.clone())
            }
            Selector::Pid(pids) => {
                let family = |&pid| {
                    let root = process_of_thread(pid)
                        .ok_or_else(|| missing(format!("no process has the PID {pid}")))?;
                    Ok((Sighting::of_process(&root), vec![root]))
                };
                Self::Families(pids.iter().map(family).collect::<Result<_, Refusal>>()?)
            }
            Selector::Process(names) => {
                let (patterns, all) = (patterns(names)?, Process::all());
                if let Some(pattern) = patterns.iter().find(|pattern| {
                    !all.iter()
                        .any(|process| is_named(process, std::slice::from_ref(pattern)))
                }) {
                    return Err(missing(format!(
                        "no process is named {:?}",
                        pattern.as_str()
                    )));
                }
                Self::Names(patterns)
            }
            Selector::Unit(names) => {
                let patterns = patterns(names)?;
                if let Some(pattern) = patterns
                    .iter()
                    .find(|pattern| unit::matching(hierarchy, pattern).is_empty())
                {
                    return Err(missing(format!(
                        "no running systemd unit is named {:?}",
                        pattern.as_str()
                    )));
                }
                Self::Units(patterns)
            }
            Selector::Container(names) => {
                let watcher = container::Watcher::start(hierarchy, patterns(names)?);
                Self::Containers(watcher.map_err(|why| match why {
                    container::NotFound::Missing(name) => missing(format!(
                        "neither Docker nor Podman has a running container {name:?} (an id takes \
                         at least 6 digits; give a rootless container by its id, with 12)"
                    )),
                    container::NotFound::Unknown { name, cause } => Refusal(format!(
                        "cannot tell whether the container {name:?} runs: {cause}\n\
                         Its id, with 12 digits, finds it without an engine."
                    )),
                })?)
            }
        }))
    }

    pub(super) fn census(&mut self, hierarchy: &Hierarchy) -> Census {
        let mut census = Census::default();
        match self {
            Self::Cgroups(paths) => {
                census.cgroups = paths
                    .iter()
                    .flat_map(|path| cgroups_matching(hierarchy, path))
                    .collect();
                let pids: HashSet<u32> = census.cgroups.iter().flat_map(Cgroup::pids).collect();
                let others = pids.into_iter().filter(|&pid| pid != std::process::id());
                census.sightings = others
                    .filter_map(Process::get)
                    .map(|process| Sighting::of_process(&process))
                    .collect();
            }
            Self::Families(families) => {
                let all = Process::all();
                let roots: Vec<u32> = families.iter().map(|(root, _)| root.pids[0]).collect();
                for (root, members) in families {
                    let other_roots: Vec<u32> = roots
                        .iter()
                        .copied()
                        .filter(|&pid| pid != root.pids[0])
                        .collect();
                    *members = with_descendants(members, &all, &other_roots);
                    census.sightings.push(root.clone().with_processes(members));
                }
            }
            Self::Names(patterns) => {
                let named = Process::all().into_iter().filter(|process| {
                    process.pid != std::process::id() && is_named(process, patterns)
                });
                census.sightings = named
                    .map(|process| Sighting::of_process(&process))
                    .collect();
            }
            Self::Units(patterns) => {
                let units = patterns
                    .iter()
                    .flat_map(|pattern| unit::matching(hierarchy, pattern));
                census.sightings = units
                    .map(|(name, cgroup)| Sighting::of_cgroup(name, cgroup))
                    .collect();
            }
            Self::Containers(watcher) => {
                census.sightings = watcher
                    .running()
                    .into_iter()
                    .map(|container| sight_container(container, hierarchy))
                    .collect();
            }
            Self::Started { parent, count } => {
                for name in (1..=*count).map(|number| format!("agent-{number}")) {
                    let cgroup = hierarchy.get(&parent.name.join(&name));
                    let identity = Identity::Lasting(name.clone());
                    census.sightings.push(Sighting {
                        identity,
                        name,
                        pids: cgroup.iter().flat_map(Cgroup::pids).collect(),
                        cgroup,
                        births: Vec::new(),
                    });
                }
                return census;
            }
        }
        census
            .sightings
            .retain(|sighting| !sighting.pids.is_empty());
        census.sightings.sort_by(|a, b| a.identity.cmp(&b.identity));
        census.sightings.dedup_by(|a, b| a.identity == b.identity);
        census
    }

    /// Whether an agent's children are that agent too, where no cgroup tells.
    pub fn follows_children(&self) -> bool {
        matches!(self, Self::Families(_) | Self::Containers(_))
    }

    pub fn names(&self) -> &[Pattern] {
        match self {
            Self::Names(patterns) => patterns,
            _ => &[],
        }
    }
}

pub(super) fn is_named(process: &Process, patterns: &[Pattern]) -> bool {
    process
        .names()
        .iter()
        .any(|name| patterns.iter().any(|pattern| pattern.matches(name)))
}

fn patterns(names: &[String]) -> Result<Vec<Pattern>, Refusal> {
    let parse = |name: &String| {
        Pattern::new(name)
            .map_err(|error| Refusal(format!("{name:?} is not a valid glob: {}", error.msg)))
    };
    names.iter().map(parse).collect()
}

fn cgroups_matching(hierarchy: &Hierarchy, given: &str) -> Vec<Cgroup> {
    if let Some(cgroup) = hierarchy.get(Path::new(given)) {
        return vec![cgroup];
    }
    let folders = glob::glob(&hierarchy.folder_of(Path::new(given)).to_string_lossy());
    folders
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|folder| hierarchy.get(&folder))
        .collect()
}

/// `top -H` shows threads' ids as PIDs, and `/proc` answers to them too.
fn process_of_thread(id: u32) -> Option<Process> {
    let status = procfs::process::Process::new(id.try_into().ok()?)
        .ok()?
        .status()
        .ok()?;
    Process::get(status.tgid as u32)
}

fn sight_container(container: container::Container, hierarchy: &Hierarchy) -> Sighting {
    if let Some(cgroup) = container.cgroup(hierarchy) {
        return Sighting::of_cgroup(container.name, cgroup);
    }
    let first: Vec<Process> = Process::get(container.pid).into_iter().collect();
    let sighting = Sighting {
        identity: Identity::Lasting(container.name.clone()),
        name: container.name,
        cgroup: None,
        pids: Vec::new(),
        births: Vec::new(),
    };
    sighting.with_processes(&with_descendants(&first, &Process::all(), &[]))
}

/// Those of `known` that still run, and their descendants, short of pgchaos and of `others`.
fn with_descendants(known: &[Process], all: &[Process], others: &[u32]) -> Vec<Process> {
    let mut children: HashMap<u32, Vec<&Process>> = HashMap::new();
    for process in all
        .iter()
        .filter(|process| process.pid != std::process::id() && !others.contains(&process.pid))
    {
        children.entry(process.parent).or_default().push(process);
    }
    let known: HashSet<_> = known
        .iter()
        .map(|process| (process.pid, process.start_time))
        .collect();
    let mut waiting: Vec<&Process> = all
        .iter()
        .filter(|process| known.contains(&(process.pid, process.start_time)))
        .collect();
    let mut family = Vec::new();
    while let Some(process) = waiting.pop() {
        waiting.extend(children.remove(&process.pid).unwrap_or_default());
        family.push(process.clone());
    }
    family.sort_by_key(|process| (process.start_time, process.pid));
    family.dedup_by_key(|process| process.pid);
    family
}
