//! The target's connections over a Unix socket.
//!
//! They have no packets. Probes in their backends apply the rules, and stop a backend where a packet
//! would be held. This part then shuts the socket down, or lets the backend go on.

mod discovery;
mod holds;
mod probes;
mod socket;
mod table;

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use chaos_ebpf::{Event, EventKind, Membership, UNIX_COOKIE};

use self::discovery::Discovery;
use self::holds::Holds;
use self::probes::Probes;
pub use self::probes::{PROGRAMS, send_control};
use self::table::{Found, Table};
use super::connections::Connections;
use super::notice::Notice;
use super::programs::Programs;
use super::rules::Rules;
use super::stopped_backends::program_of;
use super::transcript::Transcript;
use super::undo_entry::UndoJournal;
use super::{now, visibility};
use crate::experiment::Plan;
use crate::target::{TargetAgents, postmasters_on_socket};

/// Between two looks at whether the verifier has ended.
const VERIFIER_POLL: Duration = Duration::from_millis(2);

pub fn is_unix(cookie: u64) -> bool {
    cookie & UNIX_COOKIE != 0
}

/// The other parts that this one works with.
pub struct Context<'a> {
    pub programs: &'a mut Programs,
    pub rules: &'a mut Rules,
    pub connections: &'a mut Connections,
    pub transcript: Option<&'a mut Transcript>,
    pub notices: &'a mut Vec<Notice>,
}

pub struct UnixSockets {
    pub table: Table,
    pub holds: Holds,
    probes: Probes,
    /// `None` for the disposable server, which has no such socket.
    discovery: Option<Discovery>,
    /// These two wait for the probes: connections that were found open, and new ones whose
    /// backends have stopped.
    to_adopt: Vec<Found>,
    to_resume: Vec<u64>,
}

impl UnixSockets {
    pub fn new(
        plan: &Plan,
        port: u16,
        programs: &mut Programs,
        journal: Rc<dyn UndoJournal>,
    ) -> Result<Self> {
        Ok(Self {
            table: Table::new(programs)?,
            holds: Holds::new(journal),
            probes: Probes::default(),
            discovery: (!plan.postgres.is_thrown_away()).then(|| Discovery::new(port)),
            to_adopt: Vec::new(),
            to_resume: Vec::new(),
        })
    }

    /// Call it once the kernel knows the target. Blocks, which it may while there is no lease.
    pub fn begin(&mut self, cx: &mut Context, target: &mut TargetAgents) {
        let Some(discovery) = &self.discovery else {
            return;
        };
        for postmaster in postmasters_on_socket(discovery.port) {
            // A target that does use the socket hears of the failure when it is found there.
            if let Err(error) = self.watch_server_of(cx, postmaster, true) {
                tracing::debug!("cannot watch the Unix socket of {postmaster}: {error:#}");
            }
        }
        self.look(cx, target, true);
        if !self.to_adopt.is_empty() {
            let _attaching_says_why = cx.programs.uprobes.require(PROGRAMS);
            self.attach_for_those_waiting(cx);
        }
    }

    pub fn next_due(&self) -> Option<Duration> {
        let look = self.discovery.as_ref().map(|it| it.next_due(&self.table));
        let dues = [look, self.holds.next_due()].into_iter().flatten();
        dues.chain(self.awaits_probes().then(|| now() + VERIFIER_POLL))
            .min()
    }

    pub fn poll(&mut self, cx: &mut Context, target: &mut TargetAgents) {
        let discovery = self.discovery.as_ref();
        if discovery.is_some_and(|it| it.next_due(&self.table) <= now()) {
            self.look(cx, target, false);
        }
        if self.awaits_probes() && cx.programs.uprobes.prepare(PROGRAMS) {
            self.attach_for_those_waiting(cx);
        }
        self.holds.poll(cx);
    }

    /// For the events that only this part acts on. `text` is what follows the event.
    pub fn note(
        &mut self,
        cx: &mut Context,
        event: &Event,
        text: Option<String>,
        target: &mut TargetAgents,
    ) {
        match event.kind {
            EventKind::OPENED => self.note_opened(cx, event, text.unwrap_or_default(), target),
            EventKind::STOPPED => self.holds.note_stopped(cx, &self.table, event),
            _ => self.note_exit(cx, event),
        }
    }

    fn awaits_probes(&self) -> bool {
        !self.to_adopt.is_empty() || !self.to_resume.is_empty()
    }

    fn note_opened(
        &mut self,
        cx: &mut Context,
        event: &Event,
        path: String,
        target: &mut TargetAgents,
    ) {
        let is_decided = event.membership != Membership::UNDECIDED;
        if event.passed == 0 {
            self.holds.await_probes(event);
            self.to_resume.push(event.cookie);
        }
        let Some(agent) = target.owner(event.pid, event.ancestor, event.cgroup, is_decided) else {
            return self.table.forget(cx, event.cookie, event.backend);
        };
        // An agent that connects again has mostly closed the connection that it lost.
        if self.table.has_unreleased(agent) {
            self.close_ended(cx, Duration::from_nanos(event.at));
        }
        let found = Found {
            cookie: event.cookie,
            agent,
            chosen: target.agent(agent).chosen,
            pid: event.pid,
            backend: event.backend,
            path: path.replace('\0', "@"),
            born: Duration::from_nanos(event.at),
            ordinal: Some(event.ordinal).filter(|_| is_decided),
            was_seen_opening: true,
        };
        if is_decided {
            self.table.open(cx, found);
        } else {
            self.to_adopt.push(found);
        }
    }

    /// The backend is about to exit.
    fn note_exit(&mut self, cx: &mut Context, event: &Event) {
        let at = Duration::from_nanos(event.at);
        self.holds.note_exit(event.cookie);
        self.table.note_exit(cx, event.cookie, at);
    }

    fn look(&mut self, cx: &mut Context, target: &mut TargetAgents, is_first: bool) {
        let Some(discovery) = &mut self.discovery else {
            return;
        };
        let is_known = |cookie| {
            let is_waiting = self.to_adopt.iter().any(|it| it.cookie == cookie);
            is_waiting || self.table.get(cookie).is_some() || cx.connections.entry(cookie).is_some()
        };
        let (found, unreadable) = discovery.look(target, is_known, is_first);
        for (agent, path) in unreadable {
            let why = "no Postgres backend that pgchaos can see serves them, as with a pooler";
            let name = &target.agent(agent).name;
            (cx.notices).extend(visibility::unread_socket(cx.rules, name, &path, why));
        }
        for found in found {
            match self.watch_server_of(cx, found.backend, false) {
                Ok(()) => self.to_adopt.push(found),
                // The backend has exited since it was found, so there is nothing left to follow.
                Err(_) if matches!(program_of(found.backend).try_exists(), Ok(false)) => {}
                Err(error) => {
                    let (name, why) = (&target.agent(found.agent).name, format!("{error:#}"));
                    (cx.notices).extend(visibility::unread_socket(
                        cx.rules,
                        name,
                        &found.path,
                        &why,
                    ));
                }
            }
        }
        self.close_ended(cx, now());
    }

    fn close_ended(&mut self, cx: &mut Context, at: Duration) {
        for cookie in self.table.close_ended(cx, at) {
            self.holds.note_client_gone(cookie);
        }
    }

    /// Has each new backend of this process's server report a connection of the target's.
    fn watch_server_of(&mut self, cx: &mut Context, pid: u32, is_postmaster: bool) -> Result<()> {
        let lacks =
            "this kernel's BTF or its architecture has no support for that; see `pgchaos doctor`";
        ensure!(cx.rules.settings.unix.peer != 0, lacks);
        self.holds.journal_server(pid, is_postmaster)?;
        cx.rules.hold_handshakes()?;
        self.probes.watch(pid, cx.programs)
    }

    fn attach_for_those_waiting(&mut self, cx: &mut Context) {
        let attached = (self.probes).read_all(!self.to_adopt.is_empty(), cx.programs);
        match attached.and(cx.rules.note_unix_probes()) {
            Ok(()) => (std::mem::take(&mut self.to_adopt).into_iter())
                .for_each(|it| self.table.adopt(cx, it)),
            Err(error) => {
                self.to_adopt.clear();
                let (whose, why) = ("the agents", format!("{error:#}"));
                (cx.notices).extend(visibility::unread_socket(
                    cx.rules,
                    whose,
                    "a Unix socket",
                    &why,
                ));
            }
        }
        for cookie in self.to_resume.drain(..) {
            self.holds.end_wait_for_probes(cookie);
        }
    }
}

/// The programs are detached by now. A backend may have stopped after its run last read the events.
impl Drop for UnixSockets {
    fn drop(&mut self) {
        self.holds.resume_all(self.table.backends());
    }
}
