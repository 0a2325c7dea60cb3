//! What one firing works with, and what it reports to the run's loop.

use std::path::Path;

use anyhow::Result;
use tokio::sync::{mpsc, watch};

use crate::experiment::{Dsn, Fault};
use crate::history::Event;
use crate::kernel::ConnectionSnapshot;
use crate::sandbox::{Call, Sandbox, environment};

pub struct Task<'run> {
    pub index: usize,
    pub fault: &'run Fault,
    pub sandbox: &'run Sandbox,
    pub folder: &'run Path,
    pub dsn: Option<Dsn>,
    /// The connections to the database that it takes.
    pub connections: Vec<ConnectionSnapshot>,
    pub(super) reports: mpsc::UnboundedSender<(usize, Report)>,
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
    Ended(Result<()>),
}

impl Task<'_> {
    /// A user's command, pointed at the database.
    pub fn call<'a>(&'a self, argv: &'a [String]) -> Call<'a> {
        (argv, self.folder, environment(self.dsn.as_ref()))
    }

    pub fn report(&self, report: Report) {
        let _the_run_is_over = self.reports.send((self.index, report));
    }

    /// The server is about to end these. Until [`Report::Terminated`], their answers show no recovery.
    pub fn mark_terminating(&self, connections: Vec<ConnectionSnapshot>) {
        let cookies = connections.iter().map(|it| it.cookie).collect();
        self.report(Report::Struck(connections));
        self.report(Report::Terminating(cookies));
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

    /// Returns when the firing is to be undone.
    pub async fn lifted(&self) {
        let _closed = self.lift.clone().changed().await;
    }
}
