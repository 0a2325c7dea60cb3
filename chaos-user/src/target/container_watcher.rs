//! Keeps the list of a target's running containers fresh.

use std::collections::HashSet;
use std::fmt::Display;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::container::{Container, is_containers_folder};
use super::local_container::LocalContainer;
use super::{Hierarchy, subfolders};
use crate::experiment::Refusal;

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Where no cgroup can announce a container.
const LONGEST_BLIND_PAUSE: Duration = Duration::from_secs(1);
/// Each costs a look at its cgroup in every scan.
const MOST_STOPPED: usize = 256;

/// One name that the user gave. It displays as, say, `the container "db"`.
pub trait Search: Display + Send + 'static {
    /// The error is what an engine said that could not answer.
    fn running(&self, hierarchy: &Hierarchy) -> Result<Vec<Container>, String>;

    /// The refusal for when the engines answer that nothing matches.
    fn why_none(&self) -> Refusal;

    /// A sentence on what else the user can do when no engine answers.
    fn without_an_engine(&self) -> &'static str;
}

/// Asks the engines from a thread of its own, since they take too long for the run's loop.
pub struct Watcher(watch::Receiver<Vec<LocalContainer>>);

impl Watcher {
    /// Fails with the first search that finds no running container on this host.
    pub fn start(hierarchy: &Hierarchy, searches: Vec<impl Search>) -> Result<Self, Refusal> {
        let mut known = Vec::new();
        for search in &searches {
            let found = search.running(hierarchy).map_err(|cause| {
                let advice = search.without_an_engine();
                Refusal(format!(
                    "cannot tell whether {search} runs: {cause}\n{advice}"
                ))
            })?;
            if found.is_empty() {
                return Err(search.why_none());
            }
            let local = locate(found, hierarchy);
            if local.is_empty() {
                return Err(Refusal(format!(
                    "the engine lists {search}, but it has no process on this host.\n\
                     Unless it has just stopped, the engine is on another machine, as with \
                     DOCKER_HOST, a context or Docker Desktop. Run pgchaos there."
                )));
            }
            known.extend(local);
        }
        let ((sender, known), hierarchy) = (watch::channel(known), hierarchy.clone());
        std::thread::spawn(move || keep_fresh(&sender, &hierarchy, &searches));
        Ok(Self(known))
    }

    /// Those that have stopped are among them, for as long as they may start again.
    pub(super) fn known(&self) -> Vec<LocalContainer> {
        self.0.borrow().clone()
    }
}

fn locate(containers: Vec<Container>, hierarchy: &Hierarchy) -> Vec<LocalContainer> {
    let locate = |container| LocalContainer::find(container, hierarchy);
    containers.into_iter().filter_map(locate).collect()
}

fn keep_fresh(
    shared: &watch::Sender<Vec<LocalContainer>>,
    hierarchy: &Hierarchy,
    searches: &[impl Search],
) {
    let mut has_warned = false;
    let (mut pause, mut seen) = (LONGEST_BLIND_PAUSE, HashSet::new());
    loop {
        let known = shared.borrow().clone();
        pause = wait(pause, &known, &mut seen);
        if shared.is_closed() {
            return;
        }
        let mut found = Vec::new();
        for search in searches {
            match search.running(hierarchy) {
                Ok(containers) => found.extend(locate(containers, hierarchy)),
                Err(cause) if !std::mem::replace(&mut has_warned, true) => {
                    tracing::warn!("if {search} is made anew now, it may be missed: {cause}");
                }
                Err(_) => {}
            }
        }
        // An engine that fails to answer has not stopped its containers; their processes tell that.
        let is_unlisted = |old: &LocalContainer| found.iter().all(|new| !new.replaces(old));
        let (running, stopped): (Vec<_>, Vec<_>) = known
            .into_iter()
            .filter(is_unlisted)
            .partition(LocalContainer::is_running);
        let recent = &stopped[stopped.len().saturating_sub(MOST_STOPPED)..];
        shared.send_replace([recent, &running, &found].concat());
    }
}

/// Asking an engine takes two processes, so the pauses grow while nothing happens. A new
/// container's cgroup beside those of `known` ends the pause, and the next ones are short, since
/// the engine lists a container only once it has started. Gives the next pause.
fn wait(pause: Duration, known: &[LocalContainer], seen: &mut HashSet<u64>) -> Duration {
    let parents = HashSet::<_>::from_iter(known.iter().filter_map(LocalContainer::parent_folder));
    let end = Instant::now() + pause;
    while Instant::now() < end {
        std::thread::sleep(SHORTEST_PAUSE);
        let folders = parents.iter().flat_map(|parent| subfolders(parent));
        let of_containers = folders.filter(|folder| is_containers_folder(folder));
        let ids = of_containers.filter_map(|folder| Some(folder.metadata().ok()?.ino()));
        let earlier = std::mem::replace(seen, ids.collect());
        if !seen.is_subset(&earlier) {
            return SHORTEST_PAUSE;
        }
    }
    (2 * pause).min(match parents.is_empty() {
        true => LONGEST_BLIND_PAUSE,
        false => LONGEST_PAUSE,
    })
}
