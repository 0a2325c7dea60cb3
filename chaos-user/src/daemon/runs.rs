//! The daemon's runs: those that are live, and those that it keeps.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use tokio::sync::broadcast;

use super::access::Caller;
use super::error::{ApiError, Code};
use super::live::Live;
use super::metrics::Totals;
use super::request::Request;
use super::run::Run;
use super::run_tracker::RunTracker;
use super::store::{Retention, Store, StoredRun};
use super::supervise::supervise;
use super::worker::{Order, Policy};
use crate::history::HealthState;
use crate::observe::Headcount;
use crate::run::{new_run_id, require_no_stop_file};

/// The kernel attaches at most 64 programs to one hook of a cgroup; half are left to others.
const MOST_LIVE: usize = 32;
/// How far a listener to the events may fall behind.
const EVENTS_BUFFERED: usize = 4096;

/// A run's id, and a line of its history.
pub type EventLine = (Arc<str>, Arc<str>);

pub struct Runs {
    pub store: Store,
    pub policy: Policy,
    pub events: broadcast::Sender<EventLine>,
    retention: Retention,
    registry: Mutex<Registry>,
}

struct Registry {
    live: Vec<Arc<Live>>,
    /// In the order in which they ended.
    kept: Vec<StoredRun>,
    /// Of all runs that have ended, kept or not.
    totals: Totals,
    is_closing: bool,
}

impl Runs {
    pub fn open(state_dir: &Path, retention: Retention, policy: Policy) -> Result<Self> {
        let store = Store::open(state_dir)?;
        let (mut kept, totals) = store.load()?;
        kept.sort_by(|a, b| a.run.ended.cmp(&b.run.ended));
        let runs = Self {
            store,
            policy,
            events: broadcast::Sender::new(EVENTS_BUFFERED),
            retention,
            registry: Mutex::new(Registry {
                live: Vec::new(),
                kept,
                totals,
                is_closing: false,
            }),
        };
        runs.prune(&mut runs.registry());
        Ok(runs)
    }

    /// Returns once the faults are armed. If nobody waits that long, the run is stopped.
    pub async fn start(
        self: &Arc<Self>,
        request: Request,
        caller: Caller,
    ) -> Result<Run, ApiError> {
        require_no_stop_file().map_err(|refusal| Code::Disabled.because(refusal.0))?;
        let live = self.enter()?;
        let order = Order {
            out: self.store.folder_of(&live.id),
            run_id: live.id.to_string(),
            policy: self.policy.clone(),
            request,
            caller,
        };
        tokio::spawn(supervise(self.clone(), live.clone(), order));
        live.armed().await.map(|run| self.with_files(run))
    }

    fn enter(&self) -> Result<Arc<Live>, ApiError> {
        let mut registry = self.registry();
        if registry.is_closing {
            return Err(Code::Disabled.because("the daemon is shutting down"));
        }
        if registry.live.len() >= MOST_LIVE {
            let cause = format!("{MOST_LIVE} runs are live, which is the limit; end one first");
            return Err(Code::TooMany.because(cause));
        }
        // A run that is refused takes its folder with it, which must not be another's.
        let is_taken = |id: &str| {
            registry.live.iter().any(|live| *live.id == *id) || self.store.folder_of(id).exists()
        };
        let mut id = new_run_id();
        while is_taken(&id) {
            id = new_run_id();
        }
        let live = Arc::new(Live::new(id));
        registry.live.push(live.clone());
        Ok(live)
    }

    /// Moves a run from the live ones to the kept ones. Without a tracker, it is forgotten.
    pub(super) fn retire(&self, id: &str, tracker: Option<&RunTracker>) {
        let mut registry = self.registry();
        registry.live.retain(|live| *live.id != *id);
        let Some(tracker) = tracker else {
            return self.store.remove(id);
        };
        let run = tracker.view();
        registry.totals.add(&tracker.totals());
        // In this order a crash can lose a run's counts, but never count them twice.
        if let Err(error) =
            (self.store.save(&run)).and_then(|()| self.store.save_totals(&registry.totals))
        {
            tracing::warn!("{error:#}");
        }
        registry.kept.push(self.store.measure(run));
        self.prune(&mut registry);
    }

    fn prune(&self, registry: &mut Registry) {
        let excess = self.retention.excess(&registry.kept);
        (registry.kept.drain(..excess)).for_each(|kept| self.store.remove(&kept.run.id));
    }

    pub fn live(&self, id: &str) -> Option<Arc<Live>> {
        (self.registry().live.iter().find(|live| *live.id == *id)).cloned()
    }

    pub fn get(&self, id: &str) -> Result<Run, ApiError> {
        let kept = || {
            let registry = self.registry();
            let mut runs = registry.kept.iter().map(|kept| &kept.run);
            runs.find(|run| run.id == id).cloned()
        };
        let run = self.live(id).and_then(|live| live.view()).or_else(kept);
        (run.map(|run| self.with_files(run)))
            .ok_or_else(|| Code::NotFound.because(format!("there is no run {id:?}")))
    }

    /// Those whose faults may be live, the oldest first.
    pub fn active(&self) -> Vec<Run> {
        let live = self.registry().live.clone();
        let runs = live.iter().filter_map(|live| live.view());
        runs.filter(|run| run.state.may_have_faults())
            .map(|run| self.with_files(run))
            .collect()
    }

    /// Those of the live runs, settling ones too, each once and at its worst.
    pub fn agents(&self) -> Headcount {
        let mut worst = HashMap::new();
        for live in &self.registry().live {
            let status = live.status.borrow();
            let watching = (status.tracker.iter()).filter(|it| !it.run.state.has_ended());
            for (agent, state) in watching.flat_map(RunTracker::health) {
                let known = worst.entry(agent).or_insert(state);
                if *known == HealthState::Healthy || state == HealthState::Unhealthy {
                    *known = state;
                }
            }
        }
        worst.into_values().collect()
    }

    /// The newest first.
    pub fn all(&self) -> Vec<Run> {
        let registry = self.registry();
        let live = registry.live.iter().filter_map(|live| live.view());
        let runs = live.chain(registry.kept.iter().map(|kept| kept.run.clone()));
        let mut runs: Vec<Run> = runs.map(|run| self.with_files(run)).collect();
        runs.sort_by(|a, b| b.started.cmp(&a.started));
        runs
    }

    /// They are looked up each time, as a run outlives a killed daemon long enough to write them.
    fn with_files(&self, run: Run) -> Run {
        let files = self.store.files_of(&run.id);
        Run { files, ..run }
    }

    pub fn totals(&self) -> Totals {
        let registry = self.registry();
        let mut totals = registry.totals.clone();
        (registry.live.iter().filter_map(|live| live.totals())).for_each(|its| totals.add(&its));
        totals
    }

    /// Returns once it has ended.
    pub async fn stop(&self, id: &str) -> Result<Run, ApiError> {
        if let Some(live) = self.live(id) {
            live.stop();
            if let Some(run) = live.ended().await {
                return Ok(self.with_files(run));
            }
        }
        self.get(id)
    }

    /// Returns those that were live, once all have ended.
    pub async fn stop_all(&self) -> Vec<Run> {
        let live = self.registry().live.clone();
        live.iter().for_each(|live| live.stop());
        let mut stopped = Vec::new();
        for live in live {
            stopped.extend(live.ended().await);
        }
        stopped
    }

    pub async fn close(&self) {
        self.registry().is_closing = true;
        self.stop_all().await;
    }

    fn registry(&self) -> MutexGuard<'_, Registry> {
        self.registry.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
