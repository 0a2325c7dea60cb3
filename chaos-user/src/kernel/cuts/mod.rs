//! Ends the connections that the kernel holds, and makes sure that they did end.

mod batch;
mod confirmations;
mod retries;
mod silent_peer;
mod whole_messages;

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use chaos_ebpf::{Control, Directions, Event, Packet, TCP_ESTABLISHED, TCP_SYN_SENT, ahead};

use self::confirmations::Confirmations;
use self::retries::TRIES;
use self::silent_peer::SilentPeer;
use super::half_open::HalfOpen;
use super::notice::{Hit, Notice};
use super::pending_resets::PendingResets;
use super::send_queue::SendQueue;
use super::tracked::Tracked;
use super::undo_entry::UndoJournal;
use crate::experiment::{Fault, Kind};
use crate::faults::{Behaviour, Cut, Ending, Remains, behaviour};

/// A server on this host needs no time, but the hit must be reported first.
const BEFORE_CONFIRMING: Duration = Duration::from_millis(5);

type EndingAndHold = (Box<dyn Ending>, Option<Duration>);

pub struct Cuts {
    endings: Vec<Option<EndingAndHold>>,
    journal: Rc<dyn UndoJournal>,
    pub token: u32,
    entries: HashMap<u64, CutState>,
    /// When each entry next needs attention.
    timers: BTreeSet<(Duration, u64)>,
    unfinished: usize,
    /// Once the lease has lapsed, the connections move on. A cut made from their old numbers could
    /// end one side and miss the other, so none is begun or tried again.
    pub has_lapsed: bool,
    queue: SendQueue,
    /// The connections that the queued segments are to end.
    outgoing: Vec<HalfOpen>,
    pub pending: PendingResets,
    confirmations: Confirmations,
    /// The connections of a large sweep. None is checked on until all have had their first try.
    batched: Vec<u64>,
    /// The connections that could not be left half open, and the first one's cause.
    pub not_half_open: Option<(u64, String)>,
    pub notices: Vec<Notice>,
}

struct CutState {
    connection: Tracked,
    fault: usize,
    /// `None` until the kernel says that it holds the connection.
    hit: Option<Hit>,
    /// Bytes that must reach their receiver before the connection ends.
    spared: Option<Packet>,
    /// Where the part of a withheld request ends that was sent on to the server.
    forwarded: Option<u32>,
    /// How far the agent had got, while the rest of a message was awaited.
    received: Option<u32>,
    /// The kernel has been told to let the agent's packets leave.
    drains: bool,
    /// As the kernel last showed it.
    cut: Option<Cut>,
    /// From before any forged segment had moved the agent's numbers on.
    first_cut: Option<Cut>,
    is_batched: bool,
    finished: bool,
    tries: u32,
    due: Option<Duration>,
    silent_peer: Option<SilentPeer>,
}

impl Cuts {
    pub fn new(faults: &[Fault], journal: Rc<dyn UndoJournal>, token: u32) -> Self {
        let ending = |fault: &Fault| match (behaviour(fault), Kind::Close.behaviour()) {
            (Behaviour::End(ending), _) => Some((ending, fault.hold)),
            // For a reply that a pause has withheld from a backend that is now gone.
            (_, Behaviour::End(close)) if fault.pauses() => Some((close, None)),
            _ => None,
        };
        let endings = faults.iter().map(ending).collect();
        Self {
            endings,
            pending: PendingResets::new(journal.clone()),
            confirmations: Confirmations::default(),
            journal,
            token,
            entries: HashMap::new(),
            timers: BTreeSet::new(),
            unfinished: 0,
            has_lapsed: false,
            queue: SendQueue::default(),
            outgoing: Vec::new(),
            batched: Vec::new(),
            not_half_open: None,
            notices: Vec::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.unfinished == 0
    }

    pub fn is_confirming(&self) -> bool {
        self.confirmations.next_due().is_some()
    }

    pub fn has_hit(&self, cookie: u64) -> bool {
        self.entries.get(&cookie).is_some_and(|it| it.hit.is_some())
    }

    pub fn next_due(&self) -> Option<Duration> {
        let retry = self.timers.first().map(|&(due, _)| due);
        match self.batched.is_empty() {
            true => retry.into_iter().chain(self.confirmations.next_due()).min(),
            false => Some(Duration::ZERO),
        }
    }

    /// Asks the kernel to cut a connection, for a sweep.
    pub fn begin(&mut self, connection: &Tracked, fault: usize, now: Duration) {
        if !self.entries.contains_key(&connection.cookie) {
            self.open(connection, fault);
            self.try_again(connection.cookie, now);
        }
    }

    /// The kernel has cut a connection, for a sweep or because a rule tripped.
    pub fn note_cut(&mut self, connection: &Tracked, hit: Hit, event: &Event, now: Duration) {
        if !self.entries.contains_key(&event.cookie) {
            self.open(connection, hit.fault);
        }
        let Some(entry) = self.entries.get_mut(&event.cookie) else {
            return;
        };
        let spared = match event.passed {
            0 => event.due_now,
            _ => event.packet.payload,
        };
        let is_real_packet = event.packet.flags != 0;
        entry.spared = (is_real_packet && spared != 0).then_some(Packet {
            payload: spared,
            ..event.packet
        });
        (entry.fault, entry.hit, entry.tries) = (hit.fault, Some(hit), 0);
        if event.numbers.state != 0 {
            self.follow_up(event, now);
        } else if is_real_packet && entry.spared.is_none() {
            // The packet's numbers are in the next event.
            self.plan_retry(event.cookie, now);
        } else {
            self.try_again(event.cookie, now);
        }
    }

    /// The bytes of a request that were to get through have been sent, up to this sequence number.
    pub fn note_forwarded(&mut self, cookie: u64, end: u32, now: Duration) {
        if let Some(entry) = self.entries.get_mut(&cookie) {
            (entry.forwarded, entry.spared) = (Some(end), None);
            self.try_again(cookie, now);
        }
    }

    /// Acts on fresh sequence numbers of a held connection.
    pub fn follow_up(&mut self, event: &Event, now: Duration) {
        let Some(entry) = self.entries.get_mut(&event.cookie) else {
            return;
        };
        // Numbers with no hit mean that the kernel did not cut the connection: it is not open.
        if entry.hit.is_none() || self.has_lapsed {
            return self.close(event.cookie);
        }
        if let Some(spared) = entry.spared {
            let is_request = spared.direction == Directions::REQUEST;
            let reached = match is_request {
                true => event.numbers.snd_nxt,
                false => event.numbers.rcv_nxt,
            };
            if ahead(reached, spared.end()) != 0 && entry.tries < TRIES - 2 {
                return;
            }
            entry.spared = None;
        }
        let ending = self.endings[entry.fault].as_ref();
        let must_wait = ending.is_some_and(|(ending, _)| ending.message().is_some())
            && entry.awaits_end_of_message(event, &mut self.notices);
        let has_ended = match must_wait {
            true => Ok(false),
            false => self.end(event),
        };
        match has_ended {
            Ok(true) => self.finish(event.cookie, now),
            Ok(false) if self.entries[&event.cookie].due.is_none() => {
                self.plan_retry(event.cookie, now)
            }
            Ok(false) => {}
            Err(error) => self.fall_back(event.cookie, &format!("{error:#}"), now),
        }
    }

    /// The agent's socket has closed.
    pub fn note_closed(&mut self, cookie: u64, now: Duration) {
        if self.has_hit(cookie) {
            self.finish(cookie, now);
        }
        let hides_from_server = |it: &CutState| it.silent_peer.iter().any(SilentPeer::is_server);
        if !self.entries.get(&cookie).is_some_and(hides_from_server) {
            self.close(cookie);
        }
    }

    /// Resets the connections that `fault` has left half open, or that any fault has.
    pub fn lift(&mut self, fault: Option<usize>) {
        self.confirmations.is_last_round |= fault.is_none();
        let lifts = |entry: &CutState| {
            entry.silent_peer.is_some() && fault.is_none_or(|fault| fault == entry.fault)
        };
        let lifted = self.entries.iter().filter(|(_, entry)| lifts(entry));
        for cookie in Vec::from_iter(lifted.map(|(&cookie, _)| cookie)) {
            self.close(cookie);
        }
    }

    fn open(&mut self, connection: &Tracked, fault: usize) -> &mut CutState {
        let entry = CutState {
            connection: connection.clone(),
            fault,
            hit: None,
            spared: None,
            forwarded: None,
            received: None,
            drains: false,
            cut: None,
            first_cut: None,
            is_batched: false,
            finished: false,
            tries: 0,
            due: None,
            silent_peer: None,
        };
        self.unfinished += 1;
        self.entries.entry(connection.cookie).or_insert(entry)
    }

    /// Sends the fault's segments, and says whether they have done their work.
    fn end(&mut self, event: &Event) -> Result<bool> {
        let Some(entry) = self.entries.get_mut(&event.cookie) else {
            return Ok(false);
        };
        let Some((ending, _)) = &self.endings[entry.fault] else {
            return Ok(false);
        };
        let connection = &entry.connection;
        // Its message has been sent, and its close is for later.
        if entry.silent_peer.is_some() && ending.message().is_some() {
            return Ok(true);
        }
        let cut = Cut {
            forwarded: entry.forwarded,
            ..Cut::of(event)
        };
        entry.first_cut.get_or_insert(cut);
        let (is_first, remains) = (entry.cut.replace(cut).is_none(), ending.remains());
        if entry.is_batched && is_first && remains == Remains::Nothing && !ending.drains(&cut) {
            self.queue.add(connection, ending.end(&cut));
            self.outgoing.push(HalfOpen::of(connection, &cut));
            return Ok(false);
        }
        if remains != Remains::Nothing && entry.silent_peer.is_none() {
            let kept = SilentPeer::keep(connection, &cut, &**ending, &*self.journal)?;
            entry.silent_peer = Some(kept);
        }
        let segments = ending.end(&cut);
        if remains == Remains::Nothing && segments.len() > 1 {
            self.pending.note(&[HalfOpen::of(connection, &cut)]);
        }
        connection.send(&segments)?;
        if ending.drains(&cut) && !std::mem::replace(&mut entry.drains, true) {
            // A NAT would take the acknowledgments for a new connection, and give them another port.
            if event.translated != 0
                && let Err(error) = connection.network.bypass_nat()
            {
                self.notices.push(Notice::Doubt(format!(
                    "an agent that sends a large request may not get its HTTP error past the NAT in its namespace: {error}"
                )));
            }
            connection.send_control(Control::Drain, self.token)?;
        }
        Ok(remains == Remains::Agent || !connection.state()?.is_some_and(is_open))
    }

    fn finish(&mut self, cookie: u64, now: Duration) {
        let Some(entry) = self.entries.get_mut(&cookie).filter(|it| !it.finished) else {
            return;
        };
        entry.finished = true;
        self.unfinished -= 1;
        self.notices.extend(entry.hit.clone().map(Notice::Hit));
        if let Some(cut) = entry.first_cut.filter(|_| entry.silent_peer.is_none()) {
            let half_open = HalfOpen::of(&entry.connection, &cut);
            let (network, due) = (entry.connection.network.clone(), now + BEFORE_CONFIRMING);
            self.confirmations.checks.add(network, half_open, due, None);
        }
        let ending = self.endings[entry.fault].as_ref();
        let hold = ending.and_then(|(_, hold)| hold.filter(|_| entry.silent_peer.is_some()));
        self.reschedule(cookie, hold.map(|hold| now + hold));
    }

    fn close(&mut self, cookie: u64) {
        self.reschedule(cookie, None);
        let Some(entry) = self.entries.remove(&cookie) else {
            return;
        };
        self.unfinished -= usize::from(!entry.finished);
        if let Some(silent_peer) = entry.silent_peer {
            silent_peer.reset(&entry.connection, &mut self.confirmations);
        }
    }
}

fn is_open(state: u32) -> bool {
    matches!(state, TCP_ESTABLISHED | TCP_SYN_SENT)
}
