//! Reads the kernel's events, and passes each to whoever acts on it.

use std::time::Duration;

use chaos_ebpf::wire::Committer;
use chaos_ebpf::{DATABASE, Event, EventKind, Firing, Membership, UprobeSite};

use super::adopt::membership;
use super::busy::is_busy;
use super::injector::Injector;
use super::maps::Plain;
use super::notice::{Activity, Hit, Notice};
use super::now;
use super::tracked::Tracked;
use crate::experiment::{ServiceId, When};
use crate::faults::{Pattern, stops_backends};
use crate::history::HitCommit;
use crate::target::{AgentId, Roster, Route};

/// The most work between two turns of the run's loop, which must renew the lease on time.
const EVENTS_A_TURN: usize = 2048;
const SEGMENTS_A_TURN: usize = 256;

impl Injector {
    pub fn attend(&mut self, roster: &mut Roster) {
        self.cuts.has_lapsed |= self.has_lapsed(now());
        self.promise_attention(now());
        self.send_probes();
        // A segment's connection, and its hold, are known only once the events before it are. So
        // segments are taken first and passed on last: none can then have overtaken its event.
        let has_more_segments = self.read_segments();
        let mut events = 0;
        while events < EVENTS_A_TURN
            && let Some((event, statement)) = self
                .maps
                .events
                .next()
                .map(|bytes| (read(&bytes), statement_in(&bytes)))
        {
            self.dispatch(&event, statement, roster);
            events += 1;
        }
        self.cuts.flush();
        self.has_backlog = events == EVENTS_A_TURN || has_more_segments;
        if events < EVENTS_A_TURN {
            self.pass_on_segments();
        }
        self.transcript.iter_mut().for_each(|it| it.read());
        self.relays.deliver_due(now());
        self.pauses.resume_due(now(), self.switch.active);
        if !self.has_backlog {
            if self.to_sweep.is_empty() {
                self.cuts.check_batched(now());
            }
            self.cuts.attend(now());
        }
    }

    /// True if there may be more.
    fn read_segments(&mut self) -> bool {
        while self.segments.len() < SEGMENTS_A_TURN {
            let Some(bytes) = self.maps.segments.next() else {
                return false;
            };
            let event = read(&bytes);
            let payload = bytes[size_of::<Event>()..][..event.captured as usize].to_vec();
            self.segments.push((event, payload));
        }
        true
    }

    fn pass_on_segments(&mut self) {
        for (event, payload) in std::mem::take(&mut self.segments) {
            if self.has_framing
                && event.service == DATABASE
                && event.encrypted != 0
                && event.site == UprobeSite::UNDECIDED
            {
                self.site(event.cookie, Duration::from_nanos(event.at));
            }
            if let Some(connection) = self.tracked.get(&event.cookie) {
                self.relays.take(connection, &event, &payload);
            }
        }
    }

    fn dispatch(&mut self, event: &Event, statement: Option<String>, roster: &mut Roster) {
        let (cookie, at) = (event.cookie, Duration::from_nanos(event.at));
        let owner = self
            .tracked
            .get(&cookie)
            .map(|connection| (connection.agent, connection.chosen));
        match (event.kind, owner) {
            (EventKind::OPENED, _) => self.note_opened(event, roster),
            (EventKind::CLOSED, _) => self.note_closed(cookie, at),
            (EventKind::NUMBERS, _) => match self.lost_cut(event) {
                Some(cut) => self.note_firing(&cut, None),
                None => self.cuts.follow_up(event, now()),
            },
            (EventKind::RELEASED, _) => self.note_released(cookie, at),
            (EventKind::CUT | EventKind::TOUCHED, _) => self.note_firing(event, statement),
            (EventKind::TRIED, Some((agent, _))) => {
                self.tell((agent, event.service), cookie, at, Activity::Tried)
            }
            (EventKind::ANSWERED, Some((agent, _))) => {
                self.tell((agent, event.service), cookie, at, Activity::Answered)
            }
            (EventKind::UNREADABLE, Some((agent, true))) => {
                self.note_blindness(event.cause, event.service, &roster.agent(agent).name)
            }
            (EventKind::MISSED, Some((agent, true))) => {
                self.note_misses(event, statement.as_deref(), &roster.agent(agent).name)
            }
            _ => {}
        }
    }

    fn note_firing(&mut self, event: &Event, statement: Option<String>) {
        let (cookie, at, index) = (
            event.cookie,
            Duration::from_nanos(event.at),
            usize::from(event.rule),
        );
        self.transcript.iter_mut().for_each(|it| it.note_hit());
        // The probes also serve any other server that runs the same program.
        if event.pid != 0
            && stops_backends(&self.faults[index])
            && let Err(error) = self.promise_to_resume(event.pid)
        {
            self.notices.push(Notice::Note(format!("{error:#}")));
        }
        let fault = &self.faults[index];
        let hold_ends = fault
            .hold
            .filter(|_| Pattern::of(fault) == Pattern::Trips)
            .map(|hold| at + hold);
        if event.pid != 0 && stops_backends(fault) {
            self.pauses.add(
                event.pid,
                index,
                hold_ends.unwrap_or(at + fault.lasts),
                event.kind == EventKind::CUT && !self.cuts.has_lapsed,
            );
        }
        let Some(connection) = self.tracked.get(&cookie) else {
            return;
        };
        if event.is_shared != 0 {
            self.notices.push(Notice::Note(format!(
                "fault {} fired on a segment that holds several matches, as in a pipeline, so it also hit the earlier ones, which `skip` or `probability` would have let pass",
                index + 1
            )));
        }
        let when = fault.trigger.when;
        let outcome_unknown = event.encrypted != 0
            && event.site == UprobeSite::AGENT
            && matches!(when, When::AfterStatement | When::AfterCommit);
        let hit = Hit {
            statement,
            outcome_unknown,
            commit: match event.committer {
                Committer::EXPLICIT => Some(HitCommit::Explicit),
                Committer::IMPLICIT => Some(HitCommit::Implicit),
                _ => None,
            },
            ..Hit::on(connection, index, event.firing, at)
        };
        let is_idle = when == When::Idle;
        let what = Activity::Struck {
            busy: !is_idle && (when != When::Now || is_busy(event)),
            awaiting: !is_idle && event.awaits_reply != 0,
        };
        self.unreleased
            .insert(cookie, (connection.agent, connection.service));
        self.notices.push(Notice::Activity {
            agent: connection.agent,
            service: connection.service,
            connection: cookie,
            at,
            what,
        });
        if event.kind == EventKind::CUT {
            self.cuts.take_over(connection, hit, event, now());
            self.notices.append(&mut self.cuts.notices);
        } else {
            hold_ends
                .into_iter()
                .for_each(|until| self.relays.note_hold(cookie, index, until));
            self.notices.push(Notice::Hit(hit));
        }
    }

    fn note_opened(&mut self, event: &Event, roster: &mut Roster) {
        if event.membership == Membership::NOT_TARGET {
            return;
        }
        let (cookie, at) = (event.cookie, Duration::from_nanos(event.at));
        let vouched = event.membership != Membership::UNDECIDED;
        let owner = roster.owner(event.pid, event.ancestor, event.cgroup, vouched);
        let chosen = owner.map(|agent| roster.agent(agent).chosen);
        let decision = Plain(chosen.map_or(Membership::NOT_TARGET, membership));
        if !vouched && self.maps.decided.insert(cookie, decision, 0).is_err() && owner.is_some() {
            self.left_alone.insert(cookie);
        }
        let Some(agent) = owner else { return };
        let Some(network) = self.networks.find(event.netns_cookie, event.pid) else {
            // Without a namespace the connection is gone already, and its process too.
            let has_namespace = std::fs::read_link(format!("/proc/{}/ns/net", event.pid)).is_ok();
            if has_namespace && chosen == Some(true) {
                self.notices.push(Notice::Doubt(format!(
                    "pgchaos could not enter the network namespace of {}, so no fault could be carried out on one of its connections. See that pgchaos has file descriptors to spare (ulimit -n)",
                    roster.agent(agent).name
                )));
            }
            return;
        };
        let route = Route::of(&event.ends);
        let connection = Tracked {
            cookie,
            agent,
            pid: event.pid,
            chosen: chosen == Some(true),
            service: event.service,
            route,
            network,
            born: at,
            ordinal: event.ordinal,
            reports_close: true,
        };
        self.tracked.insert(cookie, connection);
        self.tell(
            (agent, event.service),
            cookie,
            at,
            Activity::Opened {
                existing: false,
                client: route.client,
                server: route.server,
            },
        );
    }

    pub(super) fn note_closed(&mut self, cookie: u64, at: Duration) {
        self.cuts.note_closed(cookie, now());
        self.relays.forget(cookie);
        self.transcript
            .iter_mut()
            .for_each(|it| it.note_closed(cookie));

        if let Some(connection) = self.tracked.remove(&cookie) {
            self.tell(
                (connection.agent, connection.service),
                cookie,
                at,
                Activity::Closed,
            );
        }
        if !self.unreleased.contains_key(&cookie) {
            self.maps.forget(cookie);
        }
    }

    fn note_released(&mut self, cookie: u64, at: Duration) {
        if let Some(ends) = self.unreleased.remove(&cookie) {
            self.tell(ends, cookie, at, Activity::Released);
        }
        if !self.tracked.contains_key(&cookie) {
            self.maps.forget(cookie);
        }
    }

    pub(super) fn tell(
        &mut self,
        (agent, service): (AgentId, ServiceId),
        connection: u64,
        at: Duration,
        what: Activity,
    ) {
        // The hit that a closing finished belongs before it.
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

fn read(bytes: &[u8]) -> Event {
    bytemuck::pod_read_unaligned(&bytes[..size_of::<Event>()])
}

fn statement_in(bytes: &[u8]) -> Option<String> {
    let firing: Firing = bytemuck::try_pod_read_unaligned(bytes).ok()?;
    let text = String::from_utf8_lossy(firing.statement.as_bytes());
    // The text may have been cut inside a character.
    Some(
        text.trim_end_matches(char::REPLACEMENT_CHARACTER)
            .trim()
            .to_owned(),
    )
    .filter(|text| !text.is_empty())
}
