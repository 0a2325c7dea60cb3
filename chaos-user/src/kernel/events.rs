//! Reads the kernel's events, and passes each to whoever acts on it.

use std::time::Duration;

use chaos_ebpf::{Event, EventKind, Standing};

use super::adopt::standing;
use super::forge::Route;
use super::injector::Injector;
use super::maps::Plain;
use super::notice::{Activity, Hit, Notice};
use super::now;
use super::tracked::Tracked;
use crate::faults::Pattern;
use crate::target::{AgentId, Roster};

/// The most work between two turns of the run's loop, which must renew the lease on time.
const EVENTS_A_TURN: usize = 2048;
const SEGMENTS_A_TURN: usize = 256;
const PROBES_A_TURN: usize = 256;

impl Injector {
    pub fn attend(&mut self, roster: &mut Roster) {
        for _ in 0..PROBES_A_TURN {
            let Some((cookie, fault)) = self.to_sweep.pop_front() else {
                break;
            };
            if let Some(connection) = self.tracked.get(&cookie) {
                self.cuts.order(connection, fault, now());
            }
        }
        let mut events = 0;
        while events < EVENTS_A_TURN
            && let Some(event) = self.maps.events.next().map(|bytes| read(&bytes))
        {
            self.dispatch(&event, roster);
            events += 1;
        }
        // A segment's connection, and its hold, are known only once the events before it are.
        self.has_backlog = events == EVENTS_A_TURN || self.read_segments();
        self.relays.deliver_due(now());
        if !self.has_backlog {
            self.cuts.attend(now());
        }
    }

    /// True if there may be more.
    fn read_segments(&mut self) -> bool {
        for _ in 0..SEGMENTS_A_TURN {
            let Some(bytes) = self.maps.segments.next() else {
                return false;
            };
            let event = read(&bytes);
            if let Some(connection) = self.tracked.get(&event.cookie) {
                self.relays.take(
                    connection,
                    &event,
                    &bytes[size_of::<Event>()..][..event.captured as usize],
                );
            }
        }
        true
    }

    fn dispatch(&mut self, event: &Event, roster: &mut Roster) {
        let (cookie, at) = (event.cookie, Duration::from_nanos(event.at));
        match event.kind {
            EventKind::OPENED => return self.note_opened(event, roster),
            EventKind::CLOSED => return self.note_closed(cookie, at),
            EventKind::NUMBERS => return self.cuts.follow_up(event, now()),
            EventKind::RELEASED => return self.note_released(cookie, at),
            _ => {}
        }
        let Some(connection) = self.tracked.get(&cookie) else {
            return;
        };
        let (agent, fault) = (connection.agent, usize::from(event.rule));
        let hit = || Hit::on(connection, fault, event.firing, at);
        let mut touched = None;
        let what = match event.kind {
            EventKind::TRIED => Activity::Tried,
            EventKind::ANSWERED => Activity::Answered,
            _ => {
                if event.kind == EventKind::CUT {
                    self.cuts.take_over(connection, hit(), event, now());
                } else {
                    if let Some(hold) = self.faults[fault].hold
                        && Pattern::of(&self.faults[fault]) == Pattern::Trips
                    {
                        self.relays.note_hold(cookie, fault, at + hold);
                    }
                    touched = Some(hit());
                }
                self.unreleased.insert(cookie, agent);
                Activity::Struck {
                    busy: is_busy(event),
                    awaiting: event.awaits_reply != 0,
                }
            }
        };
        self.notices.push(Notice::Activity {
            agent,
            connection: cookie,
            at,
            what,
        });
        self.notices.extend(touched.map(Notice::Hit));
        self.notices.append(&mut self.cuts.notices);
    }

    fn note_opened(&mut self, event: &Event, roster: &mut Roster) {
        if event.standing == Standing::STRANGER {
            return;
        }
        let (cookie, at) = (event.cookie, Duration::from_nanos(event.at));
        let vouched = event.standing != Standing::UNDECIDED;
        let owner = roster.owner(event.pid, event.ancestor, event.cgroup, vouched);
        let chosen = owner.map(|agent| roster.agent(agent).chosen);
        if !vouched
            && let Err(error) = self.maps.decided.insert(
                cookie,
                Plain(chosen.map_or(Standing::STRANGER, standing)),
                0,
            )
            && owner.is_some()
        {
            self.notices.push(Notice::Doubt(format!(
                "some of the target's connections were left alone: {error}"
            )));
        }
        // Without a namespace the connection is gone already, and its process too.
        let Some(agent) = owner else { return };
        let Some(network) = self.networks.find(event.netns_cookie, event.pid) else {
            return;
        };
        let route = Route::of(&event.ends, self.port);
        let connection = Tracked {
            cookie,
            agent,
            chosen: chosen == Some(true),
            route,
            network,
            born: at,
            ordinal: event.ordinal,
            reports_close: true,
        };
        self.tracked.insert(cookie, connection);
        self.tell(
            agent,
            cookie,
            at,
            Activity::Opened {
                existing: false,
                client: route.client,
            },
        );
    }

    pub(super) fn note_closed(&mut self, cookie: u64, at: Duration) {
        self.cuts.note_closed(cookie, now());
        self.relays.forget(cookie);
        // The kernel may have closed it before user space had decided on it.
        let _ = self.maps.decided.remove(&cookie);
        if let Some(connection) = self.tracked.remove(&cookie) {
            self.tell(connection.agent, cookie, at, Activity::Closed);
        }
        if !self.unreleased.contains_key(&cookie) {
            let _ = self.maps.connections.remove(&cookie);
        }
    }

    fn note_released(&mut self, cookie: u64, at: Duration) {
        if let Some(agent) = self.unreleased.remove(&cookie) {
            self.tell(agent, cookie, at, Activity::Released);
        }
        if !self.tracked.contains_key(&cookie) {
            let _ = self.maps.connections.remove(&cookie);
        }
    }

    pub(super) fn tell(&mut self, agent: AgentId, connection: u64, at: Duration, what: Activity) {
        // The hit that a closing finished belongs before it.
        self.notices.append(&mut self.cuts.notices);
        self.notices.push(Notice::Activity {
            agent,
            connection,
            at,
            what,
        });
    }
}

fn read(bytes: &[u8]) -> Event {
    bytemuck::pod_read_unaligned(&bytes[..size_of::<Event>()])
}

/// An agent that finds its socket dead sends no packet to show that it tried. So one that was
/// at work a moment ago, and had done more than log in, counts as trying.
fn is_busy(event: &Event) -> bool {
    const A_MOMENT: u64 = 1_000_000_000;
    const SEGMENTS_OF_A_LOGIN: u32 = 12;
    let was_at_work = event.at.saturating_sub(event.last_request) < A_MOMENT
        && event.numbers.data_segments_sent > SEGMENTS_OF_A_LOGIN;
    event.awaits_reply != 0 || event.packet.is_syn() || was_at_work
}
