//! Sees to the backends that the probes stop: ends their connections, and lets them go on in time.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use chaos_ebpf::{Control, Directions, Event, MAX_RULES};
use nix::sys::signal::Signal;

use super::socket::BackendSocket;
use super::table::Table;
use super::{Context, send_control};
use crate::experiment::{Fault, ServerAct};
use crate::faults::{Behaviour, Remains, behaviour};
use crate::kernel::notice::{Hit, Notice};
use crate::kernel::stopped_backends::{Stop, StoppedBackends, is_pending};
use crate::kernel::undo_entry::UndoJournal;
use crate::kernel::{Pace, now};
use crate::target::Variables;

const LOOKING_AT_ORPHANS: Pace = Pace {
    share: 20,
    shortest: Duration::from_millis(20),
    longest: Duration::from_secs(1),
};

pub struct Holds {
    stopped: StoppedBackends,
    /// By cookie: the connections that the kernel has cut, for as long as their backends live.
    cuts: HashMap<u64, Cut>,
    /// The backends that are stopped for a rule, and whether each has a request that it has yet to run.
    held: HashMap<u64, (u32, bool)>,
    variables: Variables,
    next_look_at_orphans: Duration,
    /// How many backends did not outlive their connections as `orphan` asks.
    pub not_half_open: u64,
}

#[derive(Clone, Copy)]
struct Cut {
    fault: usize,
    /// The end that is to hear nothing until `until`.
    remains: Remains,
    until: Duration,
    is_shut_down: bool,
}

impl Holds {
    pub fn new(journal: Rc<dyn UndoJournal>) -> Self {
        Self {
            stopped: StoppedBackends::new(true, journal),
            cuts: HashMap::new(),
            held: HashMap::new(),
            variables: Variables::default(),
            next_look_at_orphans: Duration::ZERO,
            not_half_open: 0,
        }
    }

    pub fn next_due(&self) -> Option<Duration> {
        let look = self.orphans().next().map(|_| self.next_look_at_orphans);
        self.stopped.next_due().into_iter().chain(look).min()
    }

    pub fn poll(&mut self, cx: &mut Context) {
        if now() >= self.next_look_at_orphans && self.orphans().next().is_some() {
            ((), self.next_look_at_orphans) = LOOKING_AT_ORPHANS.keep(|| self.free_terminated());
        }
        self.stopped.resume_due(now(), cx.rules.active());
        let holding = self.stopped.connections();
        self.held.retain(|cookie, _| holding.contains(cookie));
        cx.notices.append(&mut self.stopped.notices);
    }

    pub fn journal_server(&mut self, pid: u32, is_postmaster: bool) -> Result<()> {
        match is_postmaster {
            true => self.stopped.journal_server(pid),
            false => self.stopped.journal_server_of(pid),
        }
    }

    /// For a backend that has stopped as it starts.
    pub fn await_probes(&mut self, opened: &Event) {
        self.add(opened.backend, opened.cookie, None, Duration::MAX, false);
    }

    pub fn end_wait_for_probes(&mut self, cookie: u64) {
        self.stopped.end_holds(cookie, |fault| fault.is_none());
    }

    /// The kernel has cut the connection, for a sweep or because a rule tripped.
    pub fn note_cut(&mut self, cx: &mut Context, table: &mut Table, hit: Hit, event: &Event) {
        let (cookie, fault) = (event.cookie, &cx.rules.faults[hit.fault]);
        // Its backend has gone on, and what was withheld with it.
        if cx.rules.has_lapsed(now()) {
            return;
        }
        let remains = match behaviour(fault) {
            Behaviour::End(ending) => ending.remains(),
            _ => Remains::Nothing,
        };
        let cut = Cut {
            fault: hit.fault,
            remains,
            until: fault.hold.map_or(Duration::MAX, |hold| now() + hold),
            is_shut_down: false,
        };
        self.cuts.insert(cookie, cut);
        let is_reply = event.packet.direction == Directions::REPLY;
        let due_now = if is_reply { event.due_now } else { 0 };
        if remains == Remains::Agent || self.shut_down(cx, table, cookie, due_now) {
            cx.notices.push(Notice::Hit(hit));
        }
        if remains != Remains::Agent {
            table.close(cx, cookie, now());
        }
        // Another rule had stopped it, and no further event will come.
        if let Some(&(backend, has_request)) = self.held.get(&cookie) {
            self.stopped.end_holds(cookie, |fault| fault.is_some());
            self.hold_cut(cookie, backend, has_request);
        }
    }

    pub fn note_stopped(&mut self, cx: &mut Context, table: &Table, event: &Event) {
        let (cookie, backend, packet) = (event.cookie, event.backend, event.packet);
        let has_request = packet.direction == Directions::REQUEST && packet.payload != 0;
        self.held.insert(cookie, (backend, has_request));
        if self.cuts.contains_key(&cookie) {
            return self.hold_cut(cookie, backend, has_request);
        }
        let has_client = table.get(cookie).is_some_and(|it| it.has_client());
        let ends = cx
            .connections
            .entry(cookie)
            .filter(|_| has_client)
            .map(|it| it.held_until);
        // It is resumed even if no rule holds it any more.
        self.add(backend, cookie, None, Duration::ZERO, false);
        for fault in (0..MAX_RULES).filter(|fault| event.rules >> fault & 1 != 0) {
            let until = Duration::from_nanos(ends.map_or(0, |ends| ends[fault]));
            self.add(backend, cookie, Some(fault), until, false);
            // A server does not shut down while one of its backends is stopped.
            if takes_server_down(&cx.rules.faults[fault]) {
                control(cx, cookie, Control::Cut { rule: fault as u8 });
            }
        }
    }

    /// For a connection that `fault` has paused.
    pub fn resume(&mut self, cx: &mut Context, cookie: u64, fault: usize, how: Control) {
        control(cx, cookie, how);
        // A cut has an event, which is read before any backend is resumed.
        self.stopped.end_holds(cookie, |it| it == Some(fault));
    }

    /// Ends what `fault` has left half open, or what any fault has.
    pub fn lift(&mut self, cx: &mut Context, table: &mut Table, fault: Option<usize>) {
        let lifts = |it: &Cut| {
            it.remains != Remains::Nothing && fault.is_none_or(|fault| fault == it.fault)
        };
        let lifted = self.cuts.iter().filter(|(_, it)| lifts(it));
        for (cookie, cut) in Vec::from_iter(lifted.map(|(&cookie, &cut)| (cookie, cut))) {
            self.cuts
                .entry(cookie)
                .and_modify(|it| it.remains = Remains::Nothing);
            match cut.is_shut_down {
                true => control(cx, cookie, Control::Drain),
                false => drop(self.shut_down(cx, table, cookie, 0)),
            }
            table.close(cx, cookie, now());
            self.stopped.end_holds(cookie, |fault| fault.is_some());
            if let Some(&(backend, has_request)) = self.held.get(&cookie) {
                self.hold_cut(cookie, backend, has_request);
            }
        }
    }

    /// Over TCP the server would hear of that while a reply is withheld, and let go of its locks.
    pub fn note_client_gone(&mut self, cookie: u64) {
        if !self.cuts.contains_key(&cookie) {
            self.stopped.end_holds(cookie, |fault| fault.is_some());
        }
    }

    pub fn note_exit(&mut self, cookie: u64) {
        let cut = self.cuts.remove(&cookie);
        let was_to_remain = cut.is_some_and(|it| it.remains == Remains::Server && now() < it.until);
        self.not_half_open += u64::from(was_to_remain && !self.held.contains_key(&cookie));
    }

    /// Call it once the probes are detached, with every backend that they could have stopped.
    pub fn resume_all(&mut self, backends: Vec<u32>) {
        self.stopped.resume_all(backends);
        self.stopped.unjournal();
    }

    /// The backends that are kept stopped to outlive their connections, by cookie.
    fn orphans(&self) -> impl Iterator<Item = (u64, u32)> {
        let is_orphan =
            |cookie| (self.cuts.get(cookie)).is_some_and(|it| it.remains == Remains::Server);
        let held = self
            .held
            .iter()
            .filter(move |(cookie, _)| is_orphan(cookie));
        held.map(|(&cookie, &(backend, _))| (cookie, backend))
    }

    /// An agent may end the backend that it lost with `pg_terminate_backend`, and a server that shuts down does.
    fn free_terminated(&mut self) {
        let is_terminated =
            |&(_, backend): &_| is_pending(backend, Signal::SIGTERM).unwrap_or(false);
        for (cookie, _) in Vec::from_iter(self.orphans().filter(is_terminated)) {
            self.cuts
                .entry(cookie)
                .and_modify(|it| it.remains = Remains::Nothing);
            self.stopped.end_holds(cookie, |_| true);
        }
    }

    /// Keeps the backend of a cut connection stopped for as long as an end is to remain. A request
    /// that it has read must never run, once the agent has been told that the connection is gone.
    fn hold_cut(&mut self, cookie: u64, backend: u32, has_request: bool) {
        let Some(cut) = self.cuts.get_mut(&cookie) else {
            return;
        };
        // A stopped backend's own timers cannot end it.
        if cut.remains == Remains::Server
            && let Some(timeout) = self.variables.idle_timeout(backend)
        {
            cut.until = cut.until.min(now() + timeout);
        }
        let cut = *cut;
        let until = match cut.remains {
            Remains::Nothing => Duration::ZERO,
            _ => cut.until,
        };
        let terminates = has_request && (cut.is_shut_down || cut.remains == Remains::Agent);
        self.add(backend, cookie, Some(cut.fault), until, terminates);
    }

    /// `due_now` are the bytes of a withheld reply that the agent is to get first. False if it failed.
    fn shut_down(&mut self, cx: &mut Context, table: &Table, cookie: u64, due_now: u32) -> bool {
        let backend = table.get(cookie).and_then(|it| it.backend.as_ref());
        let mut shut_down = || {
            let Some((backend, socket)) = backend.zip(backend.map_or(Ok(None), BackendSocket::of)?)
            else {
                return anyhow::Ok(());
            };
            let part = table.write_start(backend.pid).filter(|_| due_now != 0);
            if let Some(Err(error)) =
                part.map(|start| socket.send_from_memory(start, due_now as usize))
            {
                cx.notices.push(Notice::Doubt(format!(
                    "fewer bytes of a reply arrived than `after_bytes` asks: {error}"
                )));
            }
            Ok(socket.shut_down()?)
        };
        let outcome = shut_down().context(
            "a connection over a Unix socket could not be ended, which takes CAP_SYS_PTRACE",
        );
        let Some(cut) = self.cuts.get_mut(&cookie) else {
            return false;
        };
        cut.is_shut_down = outcome.is_ok();
        match outcome {
            Ok(()) if cut.remains == Remains::Nothing => control(cx, cookie, Control::Drain),
            Ok(()) => {}
            Err(error) => {
                cut.remains = Remains::Nothing;
                cx.notices.push(Notice::Doubt(format!("{error:#}")));
            }
        }
        cut.is_shut_down
    }

    fn add(
        &mut self,
        backend: u32,
        connection: u64,
        fault: Option<usize>,
        until: Duration,
        terminates: bool,
    ) {
        // The server may have been restarted, and the probes also serve others that run its program.
        if let Err(error) = self.stopped.journal_server_of(backend) {
            (self.stopped.notices).push(Notice::Note(format!("{error:#}")));
        }
        let stop = Stop {
            fault,
            connection,
            until,
        };
        self.stopped.add(backend, stop, terminates);
    }
}

fn takes_server_down(fault: &Fault) -> bool {
    (fault.kind.server_act()).is_some_and(|it| ServerAct::takes_server_down(&it))
}

fn control(cx: &mut Context, cookie: u64, control: Control) {
    if let Err(error) = send_control(cx.programs, cookie, control) {
        (cx.notices).push(Notice::Doubt(format!("{error:#}")));
    }
}
