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
use super::run::{Agents, Run};
use super::store::{Bound, Kept, Store};
use super::supervise::supervise;
use super::tally::Tally;
use super::worker::{Order, Terms};
use crate::history::HealthState;
use crate::run::{new_run_id, require_no_stop_file};

/// The kernel attaches at most 64 programs to one hook of a cgroup; half are left to others.
const MOST_LIVE: usize = 32;
/// How far a listener to the events may fall behind.
const EVENTS_BUFFERED: usize = 4096;

/// A run's id, and a line of its history.
pub type Told = (Arc<str>, Arc<str>);

pub struct Runs {
    pub store: Store,
    pub terms: Terms,
    pub events: broadcast::Sender<Told>,
    bound: Bound,
    book: Mutex<Book>,
}

struct Book {
    live: Vec<Arc<Live>>,
    /// In the order in which they ended.
    kept: Vec<Kept>,
    /// Of all runs that have ended, kept or not.
    totals: Totals,
    is_closing: bool,
}

impl Runs {
    pub fn open(state_dir: &Path, bound: Bound, terms: Terms) -> Result<Self> {
        let store = Store::open(state_dir)?;
        let (mut kept, totals) = store.load()?;
        kept.sort_by(|a, b| a.run.ended.cmp(&b.run.ended));
        let runs = Self {
            store,
            terms,
            events: broadcast::Sender::new(EVENTS_BUFFERED),
            bound,
            book: Mutex::new(Book {
                live: Vec::new(),
                kept,
                totals,
                is_closing: false,
            }),
        };
        runs.prune(&mut runs.book());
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
            terms: self.terms.clone(),
            request,
            caller,
        };
        tokio::spawn(supervise(self.clone(), live.clone(), order));
        live.armed().await.map(|run| self.with_files(run))
    }

    fn enter(&self) -> Result<Arc<Live>, ApiError> {
        let mut book = self.book();
        if book.is_closing {
            return Err(Code::Disabled.because("the daemon is shutting down"));
        }
        if book.live.len() >= MOST_LIVE {
            let cause = format!("{MOST_LIVE} runs are live, which is the limit; end one first");
            return Err(Code::TooMany.because(cause));
        }
        // A run that is refused takes its folder with it, which must not be another's.
        let is_taken = |id: &str| {
            book.live.iter().any(|live| *live.id == *id) || self.store.folder_of(id).exists()
        };
        let mut id = new_run_id();
        while is_taken(&id) {
            id = new_run_id();
        }
        let live = Arc::new(Live::new(id));
        book.live.push(live.clone());
        Ok(live)
    }

    /// Moves a run from the live ones to the kept ones. Without a tally, it is forgotten.
    pub(super) fn retire(&self, id: &str, tally: Option<&Tally>) {
        let mut book = self.book();
        book.live.retain(|live| *live.id != *id);
        let Some(tally) = tally else {
            return self.store.remove(id);
        };
        let run = tally.view();
        book.totals.add(&tally.totals());
        // In this order a crash can lose a run's counts, but never count them twice.
        if let Err(error) =
            (self.store.save(&run)).and_then(|()| self.store.save_totals(&book.totals))
        {
            tracing::warn!("{error:#}");
        }
        book.kept.push(self.store.weigh(run));
        self.prune(&mut book);
    }

    fn prune(&self, book: &mut Book) {
        let excess = self.bound.excess(&book.kept);
        (book.kept.drain(..excess)).for_each(|kept| self.store.remove(&kept.run.id));
    }

    pub fn live(&self, id: &str) -> Option<Arc<Live>> {
        (self.book().live.iter().find(|live| *live.id == *id)).cloned()
    }

    pub fn get(&self, id: &str) -> Result<Run, ApiError> {
        let kept = || {
            let book = self.book();
            Some(book.kept.iter().find(|kept| kept.run.id == id)?.run.clone())
        };
        let run = self.live(id).and_then(|live| live.view()).or_else(kept);
        (run.map(|run| self.with_files(run)))
            .ok_or_else(|| Code::NotFound.because(format!("there is no run {id:?}")))
    }

    /// Those whose faults may be live, the oldest first.
    pub fn active(&self) -> Vec<Run> {
        let live = self.book().live.clone();
        let runs = live.iter().filter_map(|live| live.view());
        runs.filter(|run| run.state.may_have_faults())
            .map(|run| self.with_files(run))
            .collect()
    }

    /// Those of the live runs, settling ones too, each once and at its worst.
    pub fn agents(&self) -> Agents {
        let mut worst = HashMap::new();
        for live in &self.book().live {
            let progress = live.progress.borrow();
            let watching = (progress.tally.iter()).filter(|it| !it.run.state.has_ended());
            for (agent, state) in watching.flat_map(Tally::health) {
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
        let book = self.book();
        let live = book.live.iter().filter_map(|live| live.view());
        let runs = live.chain(book.kept.iter().map(|kept| kept.run.clone()));
        let mut runs: Vec<Run> = runs.map(|run| self.with_files(run)).collect();
        runs.sort_by(|a, b| b.started.cmp(&a.started));
        runs
    }

    /// They are looked up each time, as a run outlives a killed daemon long enough to write them.
    fn with_files(&self, run: Run) -> Run {
        Run {
            files: self.store.files_of(&run.id),
            ..run
        }
    }

    pub fn totals(&self) -> Totals {
        let book = self.book();
        let mut totals = book.totals.clone();
        (book.live.iter().filter_map(|live| live.totals())).for_each(|its| totals.add(&its));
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
        let live = self.book().live.clone();
        live.iter().for_each(|live| live.stop());
        let mut stopped = Vec::new();
        for live in live {
            stopped.extend(live.ended().await);
        }
        stopped
    }

    pub async fn close(&self) {
        self.book().is_closing = true;
        self.stop_all().await;
    }

    fn book(&self) -> MutexGuard<'_, Book> {
        self.book.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
