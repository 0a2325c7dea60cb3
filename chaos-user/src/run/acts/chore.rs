//! Firings that take time. They run beside the run's loop, and hand it steps to take.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::Result;
use chaos_ebpf::{Chance, DATABASE, mix};
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{mpsc, watch};

use super::{Blow, perform};
use crate::experiment::{Dsn, Fault, Kind};
use crate::history::Event;
use crate::kernel::Glimpse;
use crate::run::session::Session;
use crate::sandbox::Sandbox;

pub type Step = Box<dyn FnOnce(&mut Session) -> Result<()>>;

/// What a firing has to work with.
pub struct Chore<'run> {
    pub index: usize,
    pub fault: &'run Fault,
    pub sandbox: &'run Sandbox,
    pub folder: &'run Path,
    pub dsn: Option<Dsn>,
    /// The connections to the database that it takes.
    pub connections: Vec<Glimpse>,
    steps: mpsc::UnboundedSender<Step>,
    lift: watch::Receiver<()>,
}

pub struct Chores<'run> {
    running: FuturesUnordered<LocalBoxFuture<'run, ()>>,
    /// By fault.
    underway: BTreeMap<usize, Underway>,
    steps: (mpsc::UnboundedSender<Step>, mpsc::UnboundedReceiver<Step>),
}

struct Underway {
    /// Dropped to lift it.
    lift: Option<watch::Sender<()>>,
    /// Its number, once it has taken effect.
    firing: Option<u32>,
    shuts_the_server: bool,
    is_live: bool,
}

impl Chore<'_> {
    pub fn tell(&self, step: impl FnOnce(&mut Session) -> Result<()> + 'static) {
        let _the_run_is_over = self.steps.send(Box::new(step));
    }

    pub fn record(&self, event: Event) {
        self.tell(move |session| {
            session.log.record(event);
            Ok(())
        });
    }

    /// Records a hit, and counts the firing.
    pub fn hit(&self, blow: impl FnOnce(&Session) -> Blow + 'static) {
        let fault = self.index;
        self.tell(move |session| {
            let blow = blow(session);
            if let Some(underway) = session.acts.chores.underway.get_mut(&fault) {
                let counted = || session.schedule.firing(fault, 0);
                let firing = *underway.firing.get_or_insert_with(counted);
                session.record_blow(fault, firing, blow);
            }
            Ok(())
        });
    }

    /// Counts the firing with no hit, so that an agent which is turned away is its first.
    pub fn expect_hits(&self) {
        let fault = self.index;
        self.tell(move |session| {
            if let Some(underway) = session.acts.chores.underway.get_mut(&fault) {
                let counted = || session.schedule.firing(fault, 0);
                underway.firing.get_or_insert_with(counted);
            }
            Ok(())
        });
    }

    /// The run may now say that it is armed. The firing's end says so too.
    pub fn is_live(&self) {
        let fault = self.index;
        self.tell(move |session| {
            let underway = session.acts.chores.underway.get_mut(&fault);
            underway.into_iter().for_each(|it| it.is_live = true);
            Ok(())
        });
    }

    /// The fault did not do what it should, so the run cannot say "held".
    pub fn doubt(&self, cause: impl std::fmt::Display) {
        let text = format!(
            "fault {} ({}): {cause:#}",
            self.index + 1,
            self.fault.kind.name()
        );
        self.tell(move |session| {
            session.log.doubt(&text);
            Ok(())
        });
    }

    /// Returns when the firing is to be undone.
    pub async fn lifted(&self) {
        let _closed = self.lift.clone().changed().await;
    }
}

impl Default for Chores<'_> {
    fn default() -> Self {
        Self {
            running: FuturesUnordered::new(),
            underway: BTreeMap::new(),
            steps: mpsc::unbounded_channel(),
        }
    }
}

impl Chores<'_> {
    /// Lets the firings go on until one has a step for the loop. It may be cancelled.
    pub async fn next(&mut self) -> Option<Step> {
        loop {
            tokio::select! {
                biased;
                step = self.steps.1.recv() => return step,
                Some(()) = self.running.next() => {}
            }
        }
    }

    pub fn next_waiting(&mut self) -> Option<Step> {
        self.steps.1.try_recv().ok()
    }

    pub fn are_live(&self) -> bool {
        self.underway.values().all(|it| it.is_live)
    }

    pub fn are_over(&self) -> bool {
        self.underway.is_empty()
    }

    pub(super) fn lift(&mut self, lifts: impl Fn(usize) -> bool) {
        let lifted = self.underway.iter_mut().filter(|(fault, _)| lifts(**fault));
        lifted.for_each(|(_, underway)| underway.lift = None);
    }

    /// The fault, and its firing, that keeps new connections out.
    pub(super) fn shutting_the_server(&self) -> Option<(usize, u32)> {
        let mut shutting = self.underway.iter().filter(|(_, it)| it.shuts_the_server);
        shutting.find_map(|(&fault, underway)| Some((fault, underway.firing?)))
    }
}

impl Session<'_> {
    /// A round is left out while the firing before it is not over.
    pub(super) fn begin_chore(&mut self, index: usize, round: u32) {
        let fault = &self.plan.faults[index];
        let takes_connections = fault.kind == Kind::Terminate;
        let seed = mix(self.plan.seed, index as u64);
        let comes_up = Chance::of(fault.probability).comes_up(seed, round.into());
        if self.acts.chores.underway.contains_key(&index) || !takes_connections && !comes_up {
            return;
        }
        let mut connections = self.injector.glimpse();
        connections.retain(|connection| connection.service == DATABASE);
        if takes_connections {
            let picked: HashSet<u64> = self.injector.pick(index, round).into_iter().collect();
            connections.retain(|connection| picked.contains(&connection.cookie));
        }
        let (chores, (lift, lifted)) = (&mut self.acts.chores, watch::channel(()));
        let underway = Underway {
            lift: Some(lift),
            firing: None,
            shuts_the_server: fault.kind.affects_server(),
            is_live: false,
        };
        chores.underway.insert(index, underway);
        let steps = chores.steps.0.clone();
        let chore = Chore {
            index,
            fault,
            sandbox: self.sandbox,
            folder: &self.plan.folder,
            dsn: self.acts.dsn.clone(),
            connections,
            steps: steps.clone(),
            lift: lifted,
        };
        let end = move |outcome: Result<()>| {
            let _the_run_is_over = steps.send(Box::new(move |session: &mut Session| {
                session.catch_up();
                session.acts.chores.underway.remove(&index);
                // After a lapse the guardian has taken away what the firing worked with.
                outcome.or_else(|error| session.sandbox.lapsed().then_some(()).ok_or(error))
            }));
        };
        chores
            .running
            .push(perform(&fault.kind, chore).map(end).boxed_local());
    }
}
