//! Looks for a target's processes, each kind of target in its own way.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::slice::from_ref;

use glob::Pattern;
use itertools::Itertools;

use super::compose::ComposeService;
use super::container_watcher::Watcher;
use super::local_container::LocalContainer;
use super::pods::Pods;
use super::scan::{Agent, Scan};
use super::{Cgroup, Hierarchy, Process, container, unit};
use crate::experiment::{Refusal, Selector};

pub enum Finder {
    Cgroups(Vec<String>),
    /// Each with the descendants seen so far, which stay its own when their parent dies.
    Families(Vec<(Agent, Vec<Process>)>),
    Names(Vec<Pattern>),
    Units(Vec<Pattern>),
    Containers(Watcher),
    Pods(Pods),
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
        let existing = |names, what, exists: &dyn Fn(&Pattern) -> bool| {
            let patterns = patterns(names)?;
            match patterns.iter().find(|it| !exists(it)).map(Pattern::as_str) {
                Some(name) => Err(missing(format!("no {what} is named {name:?}"))),
                None => Ok(patterns),
            }
        };
        if !matches!(selector, Selector::Command(_) | Selector::Nobody)
            && !Process::sees_the_hosts_pids()
        {
            return Err(Refusal::new(
                "pgchaos runs in a PID namespace of its own, so it cannot tell which process the \
                 kernel means.\nRun it on the host, in a container with --pid=host or in a pod with \
                 hostPID, or let it start the agents with `-- COMMAND`.",
            ));
        }
        Ok(Some(match selector {
            Selector::Command(_) => return Ok(None),
            Selector::Nobody => Self::Cgroups(Vec::new()),
            Selector::Cgroup(paths) => {
                let is_missing = |path: &&String| cgroups_matching(hierarchy, path).is_empty();
                if let Some(path) = paths.iter().find(is_missing) {
                    let mount = hierarchy.mount().display();
                    return Err(missing(format!(
                        "there is no cgroup {path:?} under {mount}"
                    )));
                }
                Self::Cgroups(paths.clone())
            }
            Selector::Pid(pids) => {
                let family = |&pid| {
                    let root = process_of_thread(pid)
                        .ok_or_else(|| missing(format!("no process has the PID {pid}")))?;
                    Ok((Agent::of_process(&root), vec![root]))
                };
                Self::Families(pids.iter().map(family).collect::<Result<_, Refusal>>()?)
            }
            Selector::Process(names) => {
                let all = Process::all();
                let exists =
                    |it: &Pattern| all.iter().any(|process| is_named(process, from_ref(it)));
                Self::Names(existing(names, "process", &exists)?)
            }
            Selector::Unit(names) => {
                let exists = |it: &Pattern| !unit::matching(hierarchy, it).is_empty();
                Self::Units(existing(names, "running systemd unit", &exists)?)
            }
            Selector::Container(names) => {
                let searches = patterns(names)?.into_iter().map(container::ByName::new);
                Self::Containers(Watcher::start(hierarchy, searches.collect())?)
            }
            Selector::Compose(names) => {
                let searches = names.iter().map(|name| ComposeService::parse(name));
                Self::Containers(Watcher::start(hierarchy, searches.try_collect()?)?)
            }
            Selector::Pod(names) => Self::Pods(Pods::find(hierarchy, names)?),
        }))
    }

    pub(super) fn scan(&mut self, hierarchy: &Hierarchy) -> Scan {
        let (mut cgroups, own_pid) = (Vec::new(), std::process::id());
        let mut vacant = Vec::new();
        let mut candidates: Vec<_> = match self {
            Self::Cgroups(paths) => {
                cgroups.extend(paths.iter().flat_map(|it| cgroups_matching(hierarchy, it)));
                let pids: HashSet<u32> = cgroups.iter().flat_map(Cgroup::pids).collect();
                let others = pids.into_iter().filter(|&pid| pid != own_pid);
                let others = others.filter_map(Process::get);
                others.map(|it| Agent::of_process(&it)).collect()
            }
            Self::Families(families) => {
                let all = Process::all();
                let roots: Vec<u32> = families.iter().map(|(root, _)| root.pids[0]).collect();
                let update = |(root, members): &mut (Agent, Vec<Process>)| {
                    let others = roots.iter().copied().filter(|&pid| pid != root.pids[0]);
                    *members = with_descendants(members, &all, &Vec::from_iter(others));
                    root.clone().with_processes(members)
                };
                families.iter_mut().map(update).collect()
            }
            Self::Names(patterns) => {
                let others = Process::all().into_iter().filter(|it| it.pid != own_pid);
                let named = others.filter(|it| is_named(it, patterns));
                named.map(|it| Agent::of_process(&it)).collect()
            }
            Self::Units(patterns) => (patterns.iter())
                .flat_map(|pattern| unit::matching(hierarchy, pattern))
                .map(|(name, cgroup)| Agent::lasting(name, Some(cgroup)))
                .collect(),
            Self::Containers(watcher) => (watcher.known().into_iter())
                .map(|container| container_candidate(container, hierarchy))
                .collect(),
            Self::Pods(pods) => {
                let occupied;
                (vacant, occupied) =
                    (pods.scan(hierarchy).into_iter()).partition(|it| it.pids.is_empty());
                occupied
            }
            Self::Started { parent, count } => {
                let names = (1..=*count).map(|number| format!("agent-{number}"));
                let cgroup = |name: &str| hierarchy.get(&parent.name.join(name));
                let agent = |name: String| Agent::lasting(name.clone(), cgroup(&name));
                names.map(agent).collect()
            }
        };
        // Started agents are there before their processes, and in their own order.
        if !matches!(self, Self::Started { .. }) {
            candidates.retain(|it| !it.pids.is_empty());
            candidates.sort_by(|a, b| a.identity.cmp(&b.identity));
            candidates.dedup_by(|a, b| a.identity == b.identity);
        }
        Scan {
            cgroups,
            candidates,
            vacant,
        }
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

pub(super) fn missing(what: String) -> Refusal {
    let hint = "`pgchaos ps` shows who is connected to Postgres";
    Refusal(format!("{what}.\n{hint}."))
}

pub(super) fn is_named(process: &Process, patterns: &[Pattern]) -> bool {
    let matches = |name: &String| patterns.iter().any(|pattern| pattern.matches(name));
    process.names().iter().any(matches)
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
    let matches = glob::glob(&hierarchy.folder_of(Path::new(given)).to_string_lossy());
    let folders = matches.into_iter().flatten().flatten();
    folders.filter_map(|it| hierarchy.get(&it)).collect()
}

/// `top -H` shows threads' ids as PIDs, and `/proc` answers to them too.
fn process_of_thread(id: u32) -> Option<Process> {
    Process::get(Process::status(id)?.tgid as u32)
}

fn container_candidate(container: LocalContainer, hierarchy: &Hierarchy) -> Agent {
    if container.has_cgroup() {
        let cgroup = container.cgroup(hierarchy);
        return Agent::lasting(container.name, cgroup);
    }
    let family = with_descendants(&[container.first], &Process::all(), &[]);
    Agent::lasting(container.name, None).with_processes(&family)
}

/// Those of `known` that still run, and their descendants, short of pgchaos and of `others`.
fn with_descendants(known: &[Process], all: &[Process], others: &[u32]) -> Vec<Process> {
    let mut children: HashMap<u32, Vec<&Process>> = HashMap::new();
    let may_join = |it: &&Process| it.pid != std::process::id() && !others.contains(&it.pid);
    for process in all.iter().filter(may_join) {
        children.entry(process.parent).or_default().push(process);
    }
    let known: HashSet<_> = known.iter().map(Process::start_order).collect();
    let mut waiting = Vec::from_iter(all.iter().filter(|it| known.contains(&it.start_order())));
    let mut family = Vec::new();
    while let Some(process) = waiting.pop() {
        waiting.extend(children.remove(&process.pid).unwrap_or_default());
        family.push(process.clone());
    }
    family.sort_by_key(Process::start_order);
    family.dedup_by_key(|process| process.pid);
    family
}
