//! What a run asks of this stage. Each call is passed to the parts that own the state.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use chaos_ebpf::{Control, DATABASE, Totals};
use futures_util::future::OptionFuture;

use super::calls::{Capture, Request};
use super::connections::{ActiveAgents, Connections};
use super::cuts::Cuts;
use super::misses::Misses;
use super::notice::{Activity, Notice};
use super::pauses::Pauses;
use super::program_cache::ProgramCache;
use super::programs::Programs;
use super::query::{self, ConnectionSnapshot};
use super::relay::Relays;
use super::rings::Rings;
use super::rt_priority::RtPriority;
use super::rules::Rules;
use super::scope::Scope;
use super::services::Services;
use super::settings::{run_settings, settings};
use super::silences::Silences;
use super::stopped_backends::StoppedBackends;
use super::sweeps::{self, Sweeps};
use super::tls_logins::TlsLogins;
use super::transcript::{StatementLog, Transcript};
use super::undo_entry::UndoJournal;
use super::unix::{self, UnixSockets, is_unix};
use super::uprobes::Uprobes;
use super::{maps, now};
use crate::experiment::{Fault, Plan, When};
use crate::faults::{Behaviour, answers_login, behaviour, matchers, stops_backends};
use crate::history::{Event, Sighting};
use crate::target::{AddressChange, Resolver, SocketTable, TargetAgents};

/// How a paused connection goes on.
#[derive(Clone, Copy, PartialEq)]
pub enum Resume {
    RequestsOnly,
    Fully,
    /// The agent reads end of file, and never what was withheld.
    Closed,
}

pub struct Injector {
    /// First, so that the programs are detached before anything else is dropped.
    pub(super) programs: Programs,
    pub(super) rings: Rings,
    pub(super) rules: Rules,
    pub(super) scope: Scope,
    pub(super) services: Services,
    pub(super) connections: Connections,
    pub(super) sweeps: Sweeps,
    pub(super) cuts: Cuts,
    pub(super) relays: Relays,
    pub(super) pauses: Pauses,
    pub(super) silences: Silences,
    pub(super) logins: TlsLogins,
    pub(super) stopped: StoppedBackends,
    pub(super) uprobes: Uprobes,
    pub(super) unix: UnixSockets,
    pub(super) transcript: Option<Transcript>,
    pub(super) capture: Option<Capture>,
    pub(super) misses: Misses,
    pub(super) notices: Vec<Notice>,
    priority: RtPriority,
}

impl Injector {
    /// Loads the programs. They see nothing until [`Self::follow`] attaches them.
    pub fn load(
        plan: &Plan,
        port: u16,
        mut resolver: Resolver,
        target: &TargetAgents,
        journal: Box<dyn UndoJournal>,
        cache: &mut ProgramCache,
    ) -> Result<Self> {
        resolver.add_database(port);
        SocketTable::load_kernel_modules();
        let journal: Rc<dyn UndoJournal> = journal.into();
        let matchers = matchers::compile(&plan.faults)?;
        let has_framing = matchers.is_some() || plan.transcribes;
        let settings = settings(plan, port, &resolver.ports(), target, has_framing)?;
        let diverts = |fault: &Fault| {
            matches!(behaviour(fault), Behaviour::Relay(_))
                || fault.trigger.counts_bytes()
                || answers_login(fault)
        };
        let mut programs = cache.load(&settings, plan.faults.iter().any(diverts))?;
        if let Some(matchers) = &matchers {
            maps::write_matchers(&mut programs, matchers)?;
        }
        maps::write_request_patterns(&mut programs, &plan.faults)?;
        let excerpts = (plan.transcribes).then(|| programs.take_ring("TRANSCRIPT"));
        Ok(Self {
            rings: Rings::new(&mut programs)?,
            rules: Rules::new(plan, (&settings, run_settings(plan, target)), &mut programs)?,
            scope: Scope::new(&mut programs)?,
            services: Services::new(resolver, port, &mut programs)?,
            connections: Connections::new(&mut programs)?,
            sweeps: Sweeps::default(),
            cuts: Cuts::new(&plan.faults, journal.clone(), settings.token),
            relays: Relays::new(&plan.faults, plan.seed),
            pauses: Pauses::new(settings.token),
            silences: Silences::default(),
            logins: TlsLogins::new(&plan.faults, settings.token)?,
            stopped: StoppedBackends::new(plan.faults.iter().any(stops_backends), journal.clone()),
            unix: UnixSockets::new(plan, port, &mut programs, journal)?,
            uprobes: Uprobes::new(plan.probes, &mut programs)?,
            transcript: (excerpts.transpose()?)
                .map(|it| Transcript::new(it, plan.compare.is_some())),
            capture: (settings.capture.is_on != 0)
                .then(|| Capture::new(plan, port, &mut programs))
                .transpose()?,
            misses: Misses::default(),
            notices: Vec::new(),
            priority: RtPriority::default(),
            programs,
        })
    }

    /// Ends as a drop does, but leaves the programs loaded for another run.
    pub fn detach(mut self, cache: &mut ProgramCache) {
        self.programs.detach();
        cache.keep(self.programs);
    }

    pub fn attached(&self) -> Vec<String> {
        self.programs.attached().map(ToString::to_string).collect()
    }

    pub fn resolver(&self) -> &Resolver {
        &self.services.resolver
    }

    /// Covers the addresses that host names have gained. The connections that are open to them
    /// already come in with the next [`Self::follow`].
    pub fn refresh_services(&mut self) -> Vec<AddressChange> {
        let changes = self.services.refresh(&mut self.notices);
        if changes
            .iter()
            .any(|it| matches!(it, AddressChange::Gained(..)))
        {
            self.scope.examined.clear();
        }
        changes
    }

    /// Returns when [`Self::poll`] has something to do.
    pub async fn wait(&self) {
        if self.has_queued_work() {
            return tokio::task::yield_now().await;
        }
        let due = self.cuts.next_due().into_iter();
        let due = due
            .chain(self.relays.next_due())
            .chain(self.pauses.next_due())
            .chain(self.silences.next_due())
            .chain(self.logins.next_due())
            .chain(self.uprobes.next_due())
            .chain(self.unix.next_due())
            .chain(self.stopped.next_due());
        tokio::select! {
            () = self.rings.wait(due.min()) => {}
            Some(()) = OptionFuture::from(self.capture.as_ref().map(Capture::wait)) => {}
        }
    }

    fn has_queued_work(&self) -> bool {
        let has_pieces = self.capture.as_ref().is_some_and(|it| it.has_backlog);
        self.rings.has_backlog || has_pieces || self.is_sweeping()
    }

    /// Raises the thread's priority while a trigger is waiting to end a connection, unless there
    /// is work enough to hog a core.
    pub fn raise_priority(&mut self) {
        match self.rules.awaits_triggered_cut() && !self.has_queued_work() {
            true => self.priority.raise(),
            false => self.priority.lower(),
        }
    }

    /// Call it before work that takes long and can wait.
    pub fn lower_priority(&mut self) {
        self.priority.lower();
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.programs.flush_log();
        self.notices.append(&mut self.cuts.notices);
        self.notices.append(&mut self.relays.notices);
        self.notices.append(&mut self.logins.notices);
        self.notices.append(&mut self.stopped.notices);
        std::mem::take(&mut self.notices)
    }

    /// Whether every connection that was picked or held has been dealt with.
    pub fn is_idle(&self) -> bool {
        !self.has_queued_work() && self.cuts.is_idle() && self.logins.next_due().is_none()
    }

    /// Whether some connections that a sweep picked are still queued. Periodic work can wait.
    pub fn is_sweeping(&self) -> bool {
        !self.sweeps.is_empty()
    }

    /// Whether a server has yet to confirm that a connection that was cut is gone.
    pub fn is_confirming(&self) -> bool {
        self.cuts.is_confirming()
    }

    pub fn renew(&mut self) -> Result<()> {
        self.rules.renew(now())
    }

    pub fn has_lapsed(&self, now: Duration) -> bool {
        self.rules.has_lapsed(now)
    }

    /// `round` counts the fault's pulses, each of which draws its chances afresh.
    pub fn switch_on(
        &mut self,
        fault: usize,
        armed: Duration,
        until: Duration,
        round: u32,
    ) -> Result<()> {
        // It follows another fault, whose firing has switched it on already.
        if round == 0 && self.rules.active() >> fault & 1 != 0 {
            return Ok(());
        }
        self.rules.write(fault, armed, until, round)?;
        let planned = &self.rules.faults[fault];
        if behaviour(planned).is_act() && !planned.pauses() {
            return Ok(());
        }
        self.relays.switch_on(fault, until);
        if let Some(idle_for) = planned.trigger.idle_for {
            self.silences.watch(fault, idle_for);
        } else if planned.trigger.when == When::Idle {
            let all = (self.connections).in_order(|it| it.chosen && it.service == DATABASE);
            let (servers, notices) = (&mut self.uprobes.servers, &mut self.notices);
            self.sweeps
                .queue_idle_checks(fault, (all, &self.connections), servers, notices);
        }
        self.rules.switch_on(fault)
    }

    /// For a connection of a [`Notice::Paused`].
    pub fn resume(&mut self, fault: usize, cookie: u64, how: Resume) {
        let (rule, keeps_replies) = (fault as u8, how == Resume::RequestsOnly);
        let control = match how {
            Resume::Closed => Control::Cut { rule },
            _ => Control::Resume {
                rule,
                keeps_replies,
            },
        };
        match self.connections.get(cookie) {
            Some(connection) if how == Resume::Closed => self.cuts.begin(connection, fault, now()),
            Some(connection) => self.pauses.resume(connection, control, now()),
            None if is_unix(cookie) => {
                self.with_unix(|unix, cx| unix.holds.resume(cx, cookie, fault, control))
            }
            None => {}
        }
        self.stopped.end_holds(cookie, |it| it == Some(fault));
    }

    pub(super) fn with_unix<T>(
        &mut self,
        act: impl FnOnce(&mut UnixSockets, &mut unix::Context) -> T,
    ) -> T {
        let mut cx = unix::Context {
            programs: &mut self.programs,
            rules: &mut self.rules,
            connections: &mut self.connections,
            transcript: self.transcript.as_mut(),
            notices: &mut self.notices,
        };
        act(&mut self.unix, &mut cx)
    }

    /// The match that paused a connection came to nothing.
    pub fn give_back_firing(&mut self, fault: usize) -> Result<()> {
        self.rules.give_back_firing(fault)
    }

    /// Stops these faults firing. The connections that they have cut stay held.
    pub fn switch_off(&mut self, faults: impl IntoIterator<Item = usize>) -> Result<()> {
        let faults = Vec::from_iter(faults);
        self.rules.switch_off(&faults)?;
        self.sweeps.cancel(&faults);
        self.silences.cancel(&faults);
        faults.iter().for_each(|&it| self.relays.switch_off(it));
        Ok(())
    }

    /// Ends the connections that this round picks.
    pub fn sweep(&mut self, fault: usize, round: u32) {
        self.sweeps.queue_cuts(fault, self.pick(fault, round));
    }

    /// The open connections that the fault is to end, in the order of their opening.
    pub fn pick(&self, fault: usize, round: u32) -> Vec<u64> {
        sweeps::pick(&self.connections, &self.rules, fault, round)
    }

    /// Resets the connections that this fault has left half open.
    pub fn lift(&mut self, fault: usize) {
        self.cuts.lift(Some(fault));
        self.with_unix(|unix, cx| unix.holds.lift(cx, &mut unix.table, Some(fault)));
    }

    /// Lets go of everything. The programs stay, only to watch the agents recover.
    pub fn end_lease(&mut self) -> Result<()> {
        self.priority.lower();
        self.cuts.lift(None);
        self.with_unix(|unix, cx| unix.holds.lift(cx, &mut unix.table, None));
        self.cuts.pending.unjournal();
        self.stopped.resume_due(now(), 0);
        self.rules.end_lease()?;
        self.stopped.unjournal();
        Ok(())
    }

    /// Has every connection report its next request and its next reply, as after a rule's hit.
    pub fn expect_answers(&mut self) -> Result<()> {
        self.rules.expect_answers()
    }

    pub fn snapshot_connections(&self) -> Vec<ConnectionSnapshot> {
        query::snapshots(&self.connections)
    }

    /// Records a hit by a fault that is about to end this connection from the server's side.
    pub fn mark_struck(&mut self, connection: &ConnectionSnapshot) {
        let what = Activity::Struck {
            busy: connection.is_at_work || connection.awaits_reply,
            awaiting: connection.awaits_reply,
        };
        let ends = (connection.agent, connection.service);
        self.tell(ends, connection.cookie, now(), what);
    }

    pub fn holder_of(&self, cookie: u64, others: impl FnOnce() -> Vec<u32>) -> Option<u32> {
        query::holder_of(self.connections.opening(cookie)?, others)
    }

    /// For the connection of an agent that `fault` has killed: resets it if another fault is
    /// withholding a message, which would otherwise arrive when that fault lifts.
    pub fn end_if_withheld(&mut self, fault: usize, connection: &ConnectionSnapshot) {
        if connection.has_unsent
            && self.connections.is_hit(connection.cookie)
            && let Some(tracked) = self.connections.get(connection.cookie)
        {
            self.cuts.begin(tracked, fault, now());
        }
    }

    /// Ends the agent's side of the connections that tripped a `kill`. A dead agent's socket would
    /// live on, and send the withheld message as soon as the hold lifted.
    pub fn end_tripped(&mut self, fault: usize, cookie: u64) {
        self.lift(fault);
        if let Some(connection) = self.connections.get(cookie).filter(|it| !it.is_closed())
            && let Err(error) = connection.destroy()
            && !connection.is_closed()
        {
            self.notices.push(Notice::Doubt(format!(
                "a killed agent's socket could not be destroyed, so its withheld message may still arrive: {error}"
            )));
        }
    }

    pub fn transcript(&self) -> Option<&Transcript> {
        self.transcript.as_ref()
    }

    /// With the statements that it refers to.
    pub fn take_statement_log(&mut self) -> Option<(StatementLog, Vec<Sighting>)> {
        self.transcript.as_mut().map(Transcript::take_log)
    }

    /// The requests of a load that were answered.
    pub fn take_requests(&mut self) -> Vec<Request> {
        (self.capture.as_mut()).map_or_else(Vec::new, |it| std::mem::take(&mut it.answers.requests))
    }

    /// The calls, unseen traffic and other hosts that have been found, in a run that compares.
    pub fn take_calls(&mut self) -> Vec<Event> {
        (self.capture.as_mut()).map_or_else(Vec::new, Capture::take_events)
    }

    /// Has the next [`Self::take_calls`] give all that is left.
    pub fn finish_calls(&mut self, totals: &Totals) {
        (self.capture.iter_mut()).for_each(|it| it.finish(totals.lost_pieces));
    }

    pub fn take_active_agents(&mut self, since: Duration) -> ActiveAgents {
        self.connections.take_active_agents(since)
    }

    pub fn totals(&self) -> Result<Totals> {
        self.connections.totals()
    }

    /// How many connections a fault could not keep half open, and the first one's cause.
    pub fn not_half_open(&self) -> Option<(u64, &str)> {
        let over_tcp = self.cuts.not_half_open.as_ref();
        let count = over_tcp.map_or(0, |it| it.0) + self.unix.holds.not_half_open;
        let cause = over_tcp.map_or(
            "a backend on a Unix socket exited before a probe could stop it",
            |it| &it.1,
        );
        (count != 0).then_some((count, cause))
    }

    /// The doubts about faults that have not used up their `times`. Call it when they have ended.
    pub fn doubts_of_misses(&self) -> Vec<String> {
        self.misses.doubts(&self.rules)
    }
}
