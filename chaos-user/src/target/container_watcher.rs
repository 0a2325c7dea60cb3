//! Keeps the list of a target's running containers fresh.

use std::fmt::Display;
use std::time::Duration;

use tokio::sync::watch;

use super::container::Container;
use super::{Hierarchy, Process};
use crate::experiment::Refusal;

const ASK_EVERY: Duration = Duration::from_secs(1);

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
pub struct Watcher(watch::Receiver<Vec<Container>>);

impl Watcher {
    /// Fails with the first search that finds no running container.
    pub fn start(hierarchy: &Hierarchy, searches: Vec<impl Search>) -> Result<Self, Refusal> {
        let mut running = Vec::new();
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
            running.extend(found);
        }
        let ((sender, running), hierarchy) = (watch::channel(running), hierarchy.clone());
        std::thread::spawn(move || keep_fresh(&sender, &hierarchy, &searches));
        Ok(Self(running))
    }

    pub fn running(&self) -> Vec<Container> {
        self.0.borrow().clone()
    }
}

fn keep_fresh(
    shared: &watch::Sender<Vec<Container>>,
    hierarchy: &Hierarchy,
    searches: &[impl Search],
) {
    let mut has_warned = false;
    std::thread::sleep(ASK_EVERY);
    while !shared.is_closed() {
        let mut found = Vec::new();
        for search in searches {
            match search.running(hierarchy) {
                Ok(containers) => found.extend(containers),
                Err(cause) if !std::mem::replace(&mut has_warned, true) => {
                    tracing::warn!("if {search} starts anew now, it may be missed: {cause}");
                }
                Err(_) => {}
            }
        }
        // An engine that fails to answer has not stopped its containers; their processes tell that.
        let mut running = shared.borrow().clone();
        running.retain(|old| found.iter().all(|new| new.name != old.name));
        running.retain(|old| !matches!(Process::try_get(old.pid), Ok(None)));
        shared.send_replace([running, found].concat());
        std::thread::sleep(ASK_EVERY);
    }
}
