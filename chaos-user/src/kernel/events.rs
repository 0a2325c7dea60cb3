//! Passes each of the kernel's events to the parts that act on it.

use std::time::Duration;

use bytemuck::Zeroable;
use chaos_ebpf::{
    DATABASE, Directions, Event, EventKind, TCP_ESTABLISHED, TCP_SYN_SENT, Unreadable, UprobeSite,
};

use super::busy::is_busy;
use super::injector::Injector;
use super::notice::{Activity, Hit, Notice};
use super::stopped_backends::Stop;
use super::unix::is_unix;
use super::{now, visibility};
use crate::experiment::{ServiceId, When};
use crate::faults::{Pattern, stops_backends};
use crate::target::{AgentId, TargetAgents};

/// The most work between two turns of the run's loop, which must renew the lease on time.
const EVENTS_A_TURN: usize = 2048;

impl Injector {
    pub fn poll(&mut self, target: &mut TargetAgents) {
        self.cuts.has_lapsed |= self.has_lapsed(now());
        if let Err(error) = self.rules.renew_handshake_hold() {
            self.notices.push(Notice::Doubt(format!("{error:#}")));
        }
        for (fault, silent) in self.silences.take_due(&self.connections, now()) {
            let (servers, notices) = (&mut self.uprobes.servers, &mut self.notices);
            self.sweeps
                .queue_idle_checks(fault, (silent, &self.connections), servers, notices);
        }
        (self.sweeps).send(
            &self.connections,
            &mut self.cuts,
            &mut self.programs,
            &mut self.notices,
        );
        // A segment's connection, and its hold, are known only once the events before it are. So
        // segments are taken first and passed on last: none can then have overtaken its event.
        let has_more_segments = self.rings.read_segments();
        let mut events = 0;
        while events < EVENTS_A_TURN
            && let Some((event, statement)) = self.rings.next_event()
        {
            self.dispatch(&event, statement, target);
            events += 1;
        }
        self.cuts.flush();
        self.rings.has_backlog = events == EVENTS_A_TURN || has_more_segments;
        if events < EVENTS_A_TURN {
            self.pass_on_segments();
        }
        self.transcript.iter_mut().for_each(|it| it.read());
        (self.capture.iter_mut()).for_each(|it| it.read(target, &mut self.programs));
        (self.notices).extend(self.uprobes.release_overwritten(&mut self.programs));
        self.relays.deliver_due(now());
        self.pauses.poll(now(), &mut self.notices);
        self.logins.poll(now());
        self.close_answered_logins();
        self.stopped.resume_due(now(), self.rules.active());
        self.with_unix(|unix, cx| unix.poll(cx, target));
        if !self.rings.has_backlog {
            if self.sweeps.is_empty() {
                self.cuts.check_batched(now());
            }
            self.cuts.poll(now());
        }
    }

    fn pass_on_segments(&mut self) {
        let mut segments = std::mem::take(&mut self.rings.segments);
        if !self.programs.uprobes.is_verifying() && !self.uprobes.files.is_searching() {
            segments.splice(..0, self.uprobes.waiting.drain(..));
        }
        for (event, payload) in segments {
            if event.packet.direction == Directions::REQUEST {
                self.logins.take(&event, &payload);
                self.forward(&event, &payload);
                continue;
            }
            if self.rules.settings.framing != 0
                && event.service == DATABASE
                && event.encrypted != 0
                && event.site == UprobeSite::UNDECIDED
                && let Some(connection) = self.connections.get(event.cookie).cloned()
            {
                let since = self
                    .uprobes
                    .oldest_usable_scan(Duration::from_nanos(event.at));
                // One that has to wait has had this turn's time.
                let site = match self.uprobes.waiting.is_empty() {
                    true => self.attach_uprobes(&connection, since),
                    false => UprobeSite::UNDECIDED,
                };
                if site == UprobeSite::UNDECIDED {
                    self.uprobes.waiting.push((event, payload));
                    continue;
                }
                if !self.connections.set_uprobe_site(event.cookie, site) {
                    // The kernel would hold this handshake for the whole run.
                    self.rules.end_handshake_hold();
                }
            }
            if let Some(connection) = self.connections.get(event.cookie) {
                self.relays.take(connection, &event, &payload);
            }
        }
    }

    /// Sends the server the part of a withheld request that `after_request_bytes` lets through.
    fn forward(&mut self, event: &Event, payload: &[u8]) {
        let connection = self.connections.get(event.cookie);
        let Some(connection) = connection.filter(|_| event.due_now != 0) else {
            return;
        };
        let part = &payload[..payload.len().min(event.due_now as usize)];
        match connection.forward(&event.packet, part) {
            Ok(end) => self.cuts.note_forwarded(event.cookie, end, now()),
            Err(error) => self.notices.push(Notice::Doubt(format!(
                "fewer bytes of a request got through than `after_request_bytes` asks: {error}"
            ))),
        }
    }

    fn close_answered_logins(&mut self) {
        for (connection, hit) in std::mem::take(&mut self.logins.over) {
            let cookie = connection.cookie;
            let with_no_packet = Event {
                cookie,
                ..Event::zeroed()
            };
            self.cuts.note_cut(&connection, hit, &with_no_packet, now());
        }
    }

    /// Before the agent learns of this firing, or its retry could come too soon for them.
    pub fn switch_on_followers(&mut self, leader: usize, at: Duration) {
        for follower in self.rules.take_followers(leader) {
            let fault = &self.rules.faults[follower];
            let pulse = fault.hold.filter(|_| Pattern::of(fault) == Pattern::Pulses);
            let until = at + fault.lasts.min(pulse.unwrap_or(Duration::MAX));
            if let Err(error) = self.switch_on(follower, at, until, 0) {
                self.notices.push(Notice::Doubt(format!("{error:#}")));
            }
        }
    }

    fn dispatch(&mut self, event: &Event, statement: Option<String>, target: &mut TargetAgents) {
        let (cookie, at) = (event.cookie, Duration::from_nanos(event.at));
        let owner = self
            .connections
            .opening(cookie)
            .map(|it| (it.agent, it.chosen));
        match (event.kind, owner) {
            (EventKind::OPENED | EventKind::STOPPED | EventKind::CLOSED, _) if is_unix(cookie) => {
                self.with_unix(|unix, cx| unix.note(cx, event, statement, target));
            }
            (EventKind::OPENED, _) => {
                if let Some(opened) = self.connections.open(event, target, &mut self.notices) {
                    let (ends, what) = ((opened.agent, opened.service), opened.activity());
                    self.tell(ends, cookie, at, what);
                }
            }
            (EventKind::CLOSED, _) => self.note_closed(cookie, at),
            (EventKind::RESUMED, _) => self.pauses.note_resumed(event),
            (EventKind::NUMBERS, _) if self.logins.has(cookie) => self.logins.note_numbers(event),
            (EventKind::NUMBERS, _) => match self.lost_cut(event) {
                Some(cut) => self.note_firing(&cut, None),
                None => self.cuts.follow_up(event, now()),
            },
            (EventKind::RELEASED, _) => {
                if let Some(ends) = self.connections.release(cookie) {
                    self.tell(ends, cookie, at, Activity::Released);
                }
            }
            (EventKind::CUT | EventKind::TOUCHED, _) => self.note_firing(event, statement),
            (EventKind::TRIED, Some((agent, _))) => {
                self.tell((agent, event.service), cookie, at, Activity::Tried)
            }
            (EventKind::ANSWERED, Some((agent, _))) => {
                self.tell((agent, event.service), cookie, at, Activity::Answered)
            }
            (EventKind::UNREADABLE, Some((_, true))) if event.cause == Unreadable::ENCRYPTED => {
                let notices = visibility::encrypted(&self.rules, event.service, &self.connections);
                self.notices.extend(notices);
            }
            (EventKind::UNREADABLE, Some((agent, true))) => {
                let (name, port) = (&target.agent(agent).name, self.services.database_port);
                let pid = self.connections.get(cookie).map_or(0, |it| it.pid);
                let notice = match event.cause {
                    Unreadable::NO_UPROBES => {
                        Some(visibility::unread_tls(name, pid, &self.uprobes))
                    }
                    cause => visibility::unreadable(cause, name, port),
                };
                self.notices.extend(notice);
            }
            (EventKind::MISSED, Some((agent, true))) => {
                let (name, faults) = (&target.agent(agent).name, &self.rules.faults);
                let notices =
                    self.misses
                        .note(event, statement, name, faults, &mut self.connections);
                self.notices.extend(notices);
            }
            _ => {}
        }
    }

    /// Rebuilds the event of a cut that a full ring lost, from the numbers of a packet that the
    /// cut holds. Otherwise the connection would stay silent until the fault's end.
    fn lost_cut(&self, numbers: &Event) -> Option<Event> {
        if self.cuts.has_hit(numbers.cookie)
            || !matches!(numbers.numbers.state, TCP_ESTABLISHED | TCP_SYN_SENT)
            || self.totals().ok()?.lost_events == 0
        {
            return None;
        }
        Some(Event {
            kind: EventKind::CUT,
            rule: self.connections.cut_by(numbers.cookie)?,
            ..*numbers
        })
    }

    fn note_firing(&mut self, event: &Event, statement: Option<String>) {
        let (cookie, at) = (event.cookie, Duration::from_nanos(event.at));
        let index = usize::from(event.rule);
        self.transcript.iter_mut().for_each(|it| it.note_hit());
        let pauses = self.rules.faults[index].pauses();
        if !pauses {
            self.switch_on_followers(index, at);
        }
        let fault = &self.rules.faults[index];
        let hold = (fault.hold).filter(|_| Pattern::of(fault) == Pattern::Trips && !pauses);
        if event.pid != 0 && stops_backends(fault) {
            // The uprobes also serve any other server that runs the same program.
            if let Err(error) = self.stopped.journal_server_of(event.pid) {
                self.notices.push(Notice::Note(format!("{error:#}")));
            }
            let until = at + hold.unwrap_or(fault.lasts);
            let terminates = event.kind == EventKind::CUT && !self.cuts.has_lapsed;
            let stop = Stop {
                fault: Some(index),
                connection: cookie,
                until,
            };
            self.stopped.add(event.pid, stop, terminates);
        }
        let Some(connection) = self.connections.opening(cookie) else {
            return;
        };
        if event.is_shared != 0 {
            self.notices.push(Notice::Note(format!(
                "fault {} fired on a segment that holds several matches, as in a pipeline, so it also hit the earlier ones, which `skip` or `probability` would have let pass",
                index + 1
            )));
        }
        let when = fault.trigger.when;
        let hit = Hit::of_firing(connection, event, when, statement);
        let (agent, service, is_idle) = (connection.agent, connection.service, when == When::Idle);
        self.connections.note_hit(cookie, (agent, service));
        self.unix.table.note_hit(cookie);
        // For a pause, whether it is a hit depends on the act, which records it.
        if !pauses {
            self.notices.push(Notice::Activity {
                agent,
                service,
                connection: cookie,
                at,
                what: Activity::Struck {
                    busy: !is_idle && (when != When::Now || is_busy(event)),
                    awaiting: !is_idle && event.awaits_reply != 0,
                },
            });
        }
        if event.kind == EventKind::CUT {
            self.note_cut(hit, event, pauses);
        } else if pauses {
            self.notices.push(Notice::Paused(hit));
        } else {
            if is_unix(cookie) {
                self.notices.extend(visibility::whole_write(event));
            } else if let Some(hold) = hold {
                self.relays.note_hold(cookie, index, at + hold);
            }
            self.notices.push(Notice::Hit(hit));
        }
    }

    fn note_cut(&mut self, hit: Hit, event: &Event, was_paused: bool) {
        let Some(connection) = self.connections.get(event.cookie) else {
            return self.with_unix(|unix, cx| unix.holds.note_cut(cx, &mut unix.table, hit, event));
        };
        if was_paused || !self.logins.begin(connection, &hit, event) {
            self.cuts.note_cut(connection, hit, event, now());
        }
        self.notices.append(&mut self.cuts.notices);
    }

    pub(super) fn note_closed(&mut self, cookie: u64, at: Duration) {
        self.logins.note_closed(cookie);
        self.close_answered_logins();
        self.cuts.note_closed(cookie, now());
        self.relays.forget(cookie);
        (self.transcript.iter_mut()).for_each(|it| it.note_closed(cookie));
        if let Some(ends) = self.connections.close(cookie) {
            self.tell(ends, cookie, at, Activity::Closed);
        }
    }

    pub(super) fn tell(
        &mut self,
        (agent, service): (AgentId, ServiceId),
        connection: u64,
        at: Duration,
        what: Activity,
    ) {
        // A hit that ended with this closing is reported before it.
        self.notices.append(&mut self.cuts.notices);
        self.notices.push(Notice::Activity {
            agent,
            service,
            connection,
            at,
            what,
        });
    }
}
