//! The faults on the server, and the user's commands. A firing takes time, so it is a task beside
//! the run's loop, to which it reports.

mod backends;
mod command;
mod restart;
mod slots;
mod task;

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use anyhow::Result;
use chaos_ebpf::{Chance, DATABASE, mix};
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{mpsc, watch};

use self::task::{Report, Task};
use super::Context;
use super::hit::HitSubject;
use crate::experiment::{Dsn, ServerAct};
use crate::kernel::{Activity, now};
use crate::run::agents::Awaited;
use crate::target::AgentId;

/// One firing, from its start until all of it is undone.
async fn perform(act: ServerAct, task: Task<'_>) -> Result<()> {
    match act {
        ServerAct::EndBackends(function) => backends::end(task, function).await,
        ServerAct::Restart(run) => restart::restart(task, run.as_deref()).await,
        ServerAct::HoldSlots => slots::hold(task).await,
        ServerAct::Command { run, undo } => command::run(task, &run, undo.as_deref()).await,
    }
}

pub struct ServerFaults<'run> {
    dsn: Option<Dsn>,
    tasks: FuturesUnordered<LocalBoxFuture<'run, ()>>,
    /// By fault.
    firings: BTreeMap<usize, Firing>,
    sender: mpsc::UnboundedSender<(usize, Report)>,
    reports: mpsc::UnboundedReceiver<(usize, Report)>,
    /// The report that ended a wait.
    received: Option<(usize, Report)>,
}

#[derive(Default)]
struct Firing {
    /// Dropped to lift it.
    lift: Option<watch::Sender<()>>,
    /// Once it has taken effect.
    number: Option<u32>,
    is_live: bool,
}

impl<'run> ServerFaults<'run> {
    /// A round is left out while the firing before it is not over.
    pub fn fire(&mut self, cx: &mut Context<'_, 'run>, index: usize, round: u32, act: ServerAct) {
        let fault = &cx.plan.faults[index];
        let takes_connections = fault.kind.ends_backends();
        let comes_up =
            Chance::of(fault.probability).comes_up(mix(cx.plan.seed, index as u64), round.into());
        if self.firings.contains_key(&index) || !takes_connections && !comes_up {
            return;
        }
        let mut connections = cx.injector.snapshot_connections();
        connections.retain(|connection| connection.service == DATABASE);
        if takes_connections {
            let picked: HashSet<u64> = cx.injector.pick(index, round).into_iter().collect();
            connections.retain(|connection| picked.contains(&connection.cookie));
        }
        let ((lift, lifted), sender) = (watch::channel(()), self.sender.clone());
        self.firings.entry(index).or_default().lift = Some(lift);
        let task = Task {
            index,
            fault,
            sandbox: cx.sandbox,
            folder: &cx.plan.folder,
            dsn: self.dsn.clone(),
            connections,
            reports: sender.clone(),
            lift: lifted,
        };
        let end = move |outcome| drop(sender.send((index, Report::Ended(outcome))));
        self.tasks.push(perform(act, task).map(end).boxed_local());
    }

    pub fn heal(&mut self, faults: Range<usize>) {
        (self.firings.range_mut(faults)).for_each(|(_, firing)| firing.lift = None);
    }

    pub fn new(dsn: Option<Dsn>) -> Self {
        let (sender, reports) = mpsc::unbounded_channel();
        Self {
            dsn,
            sender,
            reports,
            tasks: FuturesUnordered::new(),
            firings: BTreeMap::new(),
            received: None,
        }
    }

    /// Lets the tasks go on until one has a report. It may be cancelled.
    pub async fn wait(&mut self) {
        while self.received.is_none() {
            tokio::select! {
                biased;
                report = self.reports.recv() => self.received = report,
                Some(()) = self.tasks.next() => {}
            }
        }
    }

    pub fn next_report(&mut self) -> Option<(usize, Report)> {
        let received = self.received.take();
        received.or_else(|| self.reports.try_recv().ok())
    }

    /// The kernel's events so far must have been recorded.
    pub fn take(&mut self, cx: &mut Context, (fault, report): (usize, Report)) -> Result<()> {
        let Some(firing) = self.firings.get_mut(&fault) else {
            return Ok(());
        };
        let mut number = |cx: &mut Context| {
            let next = || cx.schedule.firing(fault, 0);
            *firing.number.get_or_insert_with(next)
        };
        match report {
            Report::Record(event) => cx.log.take(event),
            Report::HitOutside(name) => {
                let number = number(cx);
                HitSubject::outside(name).record_hit(cx, fault, number);
            }
            Report::Hit(connections) => {
                for connection in connections {
                    let number = number(cx);
                    HitSubject::connection(cx, &connection).record_hit(cx, fault, number);
                }
            }
            Report::ExpectHits => _ = number(cx),
            Report::Live => firing.is_live = true,
            Report::Struck(all) => all.iter().for_each(|it| cx.injector.mark_struck(it)),
            Report::Terminating(cookies) => {
                for cookie in cookies {
                    (cx.agents.awaited.entry(cookie)).and_modify(|it| *it = Awaited::Terminating);
                }
                cx.injector.expect_answers()?;
            }
            Report::Terminated => {
                let awaited = cx.agents.awaited.values_mut();
                let terminating = awaited.filter(|it| **it == Awaited::Terminating);
                terminating.for_each(|it| *it = Awaited::Struck);
                cx.injector.expect_answers()?;
            }
            Report::Ended(outcome) => {
                self.firings.remove(&fault);
                // After a lapse the guardian has taken away what the firing worked with.
                outcome.or_else(|error| cx.sandbox.lapsed().then_some(()).ok_or(error))?;
            }
        }
        Ok(())
    }

    pub fn is_starting(&self) -> bool {
        self.firings.values().any(|it| !it.is_live)
    }

    pub fn is_under_way(&self) -> bool {
        !self.firings.is_empty()
    }

    /// An attempt to connect has ended with no answer. If a fault has shut the server, it is a hit.
    pub fn note_turned_away(&self, cx: &mut Context, id: AgentId, connection: u64) {
        let mut shutting = (self.firings.iter())
            .filter(|(fault, _)| cx.plan.faults[**fault].kind.affects_server());
        let Some((fault, number)) = shutting.find_map(|(&fault, it)| Some((fault, it.number?)))
        else {
            return;
        };
        let what = Activity::Struck {
            busy: true,
            awaiting: false,
        };
        (cx.agents).change_health(id, now(), cx.log, |it| it.note(id, DATABASE, what, now()));
        let subject = HitSubject {
            name: cx.agents.name(id),
            connection: Some(connection),
            ..HitSubject::default()
        };
        subject.record_hit(cx, fault, number);
        let renewed = cx.injector.expect_answers();
        cx.fail_on(renewed);
    }
}
