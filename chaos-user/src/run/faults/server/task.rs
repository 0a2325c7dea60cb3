//! What one firing works with, and what it reports to the run's loop.

use std::rc::Rc;

use anyhow::{Context, Result};
use tokio::sync::{mpsc, watch};

use super::preparations::Preparations;
use crate::experiment::{Dsn, Fault, Plan};
use crate::faults::matchers::withholds_reply;
use crate::history::Event;
use crate::kernel::{ConnectionSnapshot, Resume};
use crate::sandbox::{Call, Sandbox, environment};

pub type FiringId = u64;

pub struct Task<'run> {
    pub index: usize,
    pub fault: &'run Fault,
    pub plan: &'run Plan,
    pub sandbox: &'run Sandbox,
    pub preparations: Rc<Preparations>,
    /// The connections to the database that it takes.
    pub connections: Vec<ConnectionSnapshot>,
    pub(super) reports: (FiringId, mpsc::UnboundedSender<(FiringId, Report)>),
    pub(super) lift: watch::Receiver<()>,
}

pub enum Report {
    Record(Event),
    /// A hit on the server or the host. Any hit counts the firing.
    HitOutside(&'static str),
    Hit(Vec<ConnectionSnapshot>),
    /// Counts the firing with no hit, so that an agent which is turned away is its first.
    ExpectHits,
    /// The run may now say that it is armed. The firing's end says so too.
    Live,
    Struck(Vec<ConnectionSnapshot>),
    Terminating(Vec<u64>),
    /// Those that the server has not ended after all may show that they work.
    Terminated,
    /// For the connection that tripped it, if one did. The firing's end resumes it too.
    Resume(Resume),
    Ended(Result<()>),
}

impl Task<'_> {
    /// A user's command, pointed at the database.
    pub fn call<'a>(&'a self, argv: &'a [String]) -> Call<'a> {
        (argv, &self.plan.folder, environment(self.dsn().ok()))
    }

    pub fn dsn(&self) -> Result<&Dsn> {
        self.preparations.dsn.as_ref().context("there is no dsn")
    }

    pub fn report(&self, report: Report) {
        let _the_run_is_over = self.reports.1.send((self.reports.0, report));
    }

    /// The server is about to end these. Until [`Report::Terminated`], their answers show no recovery.
    pub fn mark_terminating(&self, connections: Vec<ConnectionSnapshot>) {
        let cookies = connections.iter().map(|it| it.cookie).collect();
        self.report(Report::Struck(connections));
        self.report(Report::Terminating(cookies));
    }

    /// The backend of the connection that tripped it is gone, or will run nothing more.
    pub fn resume_after_its_end(&self) {
        self.report(Report::Resume(match withholds_reply(self.fault) {
            true => Resume::Closed,
            false => Resume::Fully,
        }));
    }

    pub fn note(&self, text: String) {
        self.report(Report::Record(Event::Note { text }));
    }

    /// The fault did not do what it should, so the run cannot say "held".
    pub fn doubt(&self, cause: impl std::fmt::Display) {
        let (number, kind) = (self.index + 1, self.fault.kind.name());
        let text = format!("fault {number} ({kind}): {cause:#}");
        self.report(Report::Record(Event::Doubt { text }));
    }

    /// Returns when the fault's `hold` is over, if it has one, or it lifts sooner.
    pub async fn held(&self) {
        if let Some(hold) = self.fault.hold {
            let _either_way = tokio::time::timeout(hold, self.lifted()).await;
        }
    }

    /// Returns when the firing is to be undone.
    pub async fn lifted(&self) {
        let _closed = self.lift.clone().changed().await;
    }
}
