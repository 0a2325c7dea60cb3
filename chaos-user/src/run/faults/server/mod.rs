//! The faults on the server, and the user's commands. A firing takes time, so it is a task beside
//! the run's loop, to which it reports.

mod backends;
mod command;
mod demote;
mod failover;
mod firing;
mod preparations;
mod raise;
mod restart;
mod slots;
mod task;

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use anyhow::Result;
use chaos_ebpf::{Chance, DATABASE, mix};
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{mpsc, watch};

use self::firing::Firing;
use self::preparations::Preparations;
pub use self::preparations::require_privileges;
use self::task::{FiringId, Report, Task};
use super::Context;
use super::hit::HitSubject;
use crate::experiment::{Dsn, ServerAct};
use crate::kernel::{Activity, ConnectionSnapshot, Hit, Resume, now};
use crate::run::agents::Awaited;
use crate::target::AgentId;

/// One firing, from its start until all of it is undone.
async fn perform(act: ServerAct, task: Task<'_>) -> Result<()> {
    match act {
        ServerAct::EndBackends(function) => backends::end(task, function).await,
        ServerAct::Restart(run) => restart::restart(task, run.as_deref()).await,
        ServerAct::Raise { .. } => raise::raise(task).await,
        ServerAct::Demote => demote::demote(task).await,
        ServerAct::Failover { lag } => failover::fail_over(task, lag).await,
        ServerAct::HoldSlots => slots::hold(task).await,
        ServerAct::Command { run, undo } => command::run(task, &run, undo.as_deref()).await,
    }
}

pub struct ServerFaults<'run> {
    pub preparations: Rc<Preparations>,
    tasks: FuturesUnordered<LocalBoxFuture<'run, ()>>,
    firings: BTreeMap<FiringId, Firing>,
    begun: FiringId,
    sender: mpsc::UnboundedSender<(FiringId, Report)>,
    reports: mpsc::UnboundedReceiver<(FiringId, Report)>,
    /// The report that ended a wait.
    received: Option<(FiringId, Report)>,
}

impl<'run> ServerFaults<'run> {
    pub fn new(dsn: Option<Dsn>) -> Self {
        let (sender, reports) = mpsc::unbounded_channel();
        Self {
            preparations: Rc::new(Preparations::new(dsn)),
            sender,
            reports,
            tasks: FuturesUnordered::new(),
            firings: BTreeMap::new(),
            begun: 0,
            received: None,
        }
    }

    /// A round is left out while the firing before it is not over.
    pub fn fire(&mut self, cx: &mut Context<'_, 'run>, index: usize, round: u32, act: ServerAct) {
        let fault = &cx.plan.faults[index];
        let takes_connections = fault.kind.ends_backends();
        let comes_up =
            Chance::of(fault.probability).comes_up(mix(cx.plan.seed, index as u64), round.into());
        if self.is_firing(index) || !takes_connections && !comes_up {
            return;
        }
        let mut connections = cx.injector.snapshot_connections();
        if takes_connections {
            let picked: HashSet<u64> = cx.injector.pick(index, round).into_iter().collect();
            connections.retain(|connection| picked.contains(&connection.cookie));
        }
        self.begin(cx, index, act, connections, None);
    }

    /// The kernel has paused the connection that tripped the fault.
    pub fn fire_on_trigger(&mut self, cx: &mut Context<'_, 'run>, hit: Hit) {
        let (index, kind) = (hit.fault, &cx.plan.faults[hit.fault].kind);
        // A trip can be reported after its fault has lifted, with nothing left to lift it again.
        let is_over = cx.must_stop || cx.log.run_state.faults[index].ended.is_some();
        let is_busy = kind.affects_server() && self.is_firing(index);
        let Some(act) = kind.server_act().filter(|_| !is_over && !is_busy) else {
            let given_back = cx.injector.give_back_firing(index);
            cx.fail_on(given_back);
            return cx.injector.resume(index, hit.connection, Resume::Fully);
        };
        let mut connections = cx.injector.snapshot_connections();
        connections.retain(|it| kind.affects_server() || it.cookie == hit.connection);
        self.begin(cx, index, act, connections, Some(hit));
    }

    fn is_firing(&self, fault: usize) -> bool {
        self.firings.values().any(|it| it.fault == fault)
    }

    fn begin(
        &mut self,
        cx: &mut Context<'_, 'run>,
        index: usize,
        act: ServerAct,
        mut connections: Vec<ConnectionSnapshot>,
        tripped: Option<Hit>,
    ) {
        connections.retain(|connection| connection.service == DATABASE);
        // One that is still logging in will be a new session.
        if matches!(act, ServerAct::Demote) {
            connections
                .retain(|it| cx.agents.awaited.get(&it.cookie) != Some(&Awaited::Unanswered));
        }
        let ((lift, lifted), sender) = (watch::channel(()), self.sender.clone());
        self.begun += 1;
        let id = self.begun;
        let firing = Firing {
            fault: index,
            lift: Some(lift),
            number: None,
            // Nothing waits for a trigger to be tripped.
            is_live: tripped.is_some(),
            is_paused: tripped.is_some(),
            tripped,
        };
        self.firings.insert(id, firing);
        let task = Task {
            index,
            fault: &cx.plan.faults[index],
            plan: cx.plan,
            sandbox: cx.sandbox,
            preparations: self.preparations.clone(),
            connections,
            reports: (id, sender.clone()),
            lift: lifted,
        };
        let end = move |outcome| drop(sender.send((id, Report::Ended(outcome))));
        self.tasks.push(perform(act, task).map(end).boxed_local());
    }

    pub fn heal(&mut self, faults: Range<usize>) {
        let healed = self
            .firings
            .values_mut()
            .filter(|it| faults.contains(&it.fault));
        healed.for_each(|firing| firing.lift = None);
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

    pub fn next_report(&mut self) -> Option<(FiringId, Report)> {
        let received = self.received.take();
        received.or_else(|| self.reports.try_recv().ok())
    }

    /// The kernel's events so far must have been recorded.
    pub fn take(&mut self, cx: &mut Context, (id, report): (FiringId, Report)) -> Result<()> {
        let Some(firing) = self.firings.get_mut(&id) else {
            return Ok(());
        };
        let fault = firing.fault;
        match report {
            Report::Record(event) => cx.log.take(event),
            Report::HitOutside(name) => {
                let number = firing.number(cx);
                HitSubject::outside(name).record_hit(cx, fault, number);
            }
            Report::Hit(connections) => {
                for connection in connections {
                    let tripped = firing.tripped.clone();
                    let subject = match tripped.filter(|it| it.connection == connection.cookie) {
                        Some(hit) => HitSubject::tripped(cx, hit),
                        None => HitSubject::connection(cx, &connection),
                    };
                    let number = firing.number(cx);
                    subject.record_hit(cx, fault, number);
                }
            }
            Report::ExpectHits => _ = firing.number(cx),
            Report::Resume(how) => firing.resume(cx, how),
            Report::Live => firing.is_live = true,
            Report::Struck(all) => {
                all.iter().for_each(|it| cx.injector.mark_struck(it));
                cx.injector.expect_answers()?;
            }
            Report::Terminating(cookies) => {
                // Now, since the agents may reconnect before the hits are known.
                cx.schedule.note_fired(fault);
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
                firing.resume(cx, Resume::Fully);
                let came_to_nothing = firing.tripped.is_some() && firing.number.is_none();
                self.firings.remove(&id);
                if came_to_nothing {
                    cx.injector.give_back_firing(fault)?;
                }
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
        let mut shutting =
            (self.firings.values()).filter(|it| cx.plan.faults[it.fault].kind.shuts_server());
        let Some((fault, number)) = shutting.find_map(|it| Some((it.fault, it.number?))) else {
            return;
        };
        let what = Activity::Struck {
            busy: true,
            awaiting: false,
        };
        (cx.agents).change_health(id, now(), cx.log, |it| it.note(id, DATABASE, &what, now()));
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
