//! Holds the reply bytes that the kernel diverts, and delivers them when they are due.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use chaos_ebpf::{ACK, Event, FIN, MAX_RULES, ahead};

use super::notice::Notice;
use super::raw_socket::LARGEST_PAYLOAD;
use super::tracked::Tracked;
use crate::experiment::Fault;
use crate::faults::{Behaviour, ForgedSegment, Relay, Side, Times, behaviour};

pub struct Relays {
    relays: Vec<Option<Box<dyn Relay>>>,
    /// When each rule that is switched on ends.
    rule_ends: [Duration; MAX_RULES],
    /// When a triggered rule's `hold` on a connection ends.
    hold_ends: HashMap<u64, HashMap<usize, Duration>>,
    queues: HashMap<u64, Queue>,
    first_delivered: HashMap<u64, u32>,
    timers: BTreeSet<(Duration, u64)>,
    random: fastrand::Rng,
    pub notices: Vec<Notice>,
}

/// Never empty, and in the order of `due`.
struct Queue {
    connection: Tracked,
    held: VecDeque<Held>,
    /// The highest sequence number taken in.
    taken_to: u32,
}

struct Held {
    segment: ForgedSegment,
    due: Duration,
    rules: u32,
}

impl Relays {
    pub fn new(faults: &[Fault], seed: u64) -> Self {
        let relay = |fault: &Fault| match behaviour(fault) {
            Behaviour::Relay(relay) => Some(relay),
            _ => None,
        };
        Self {
            relays: faults.iter().map(relay).collect(),
            rule_ends: [Duration::ZERO; MAX_RULES],
            hold_ends: HashMap::new(),
            queues: HashMap::new(),
            first_delivered: HashMap::new(),
            timers: BTreeSet::new(),
            random: fastrand::Rng::with_seed(seed),
            notices: Vec::new(),
        }
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.timers.first().map(|&(due, _)| due)
    }

    pub fn switch_on(&mut self, rule: usize, until: Duration) {
        self.rule_ends[rule] = until;
    }

    /// What only this rule was holding falls due at once.
    pub fn switch_off(&mut self, rule: usize) {
        self.rule_ends[rule] = Duration::ZERO;
        self.timers.clear();
        for (&cookie, queue) in &mut self.queues {
            let mut previous = Duration::ZERO;
            for held in &mut queue.held {
                held.rules &= !(1 << rule);
                held.due = if held.rules == 0 { previous } else { held.due };
                previous = held.due;
            }
            self.timers
                .extend(queue.held.front().map(|first| (first.due, cookie)));
        }
    }

    pub fn note_hold(&mut self, cookie: u64, rule: usize, until: Duration) {
        let holds = self.hold_ends.entry(cookie).or_default();
        holds.insert(rule, until);
    }

    pub fn forget(&mut self, cookie: u64) {
        self.hold_ends.remove(&cookie);
        self.first_delivered.remove(&cookie);
        let queue = self.queues.remove(&cookie);
        if let Some(first) = queue.as_ref().and_then(|queue| queue.held.front()) {
            self.timers.remove(&(first.due, cookie));
        }
    }

    pub fn take(&mut self, connection: &Tracked, event: &Event, payload: &[u8]) {
        if (event.translated != 0 || self.was_undeliverable(connection, event))
            && let Err(error) = connection.network.bypass_nat()
        {
            self.notices.push(Notice::Doubt(format!(
                "held replies may not get past the NAT in the agent's namespace, \
                 for want of an nftables rule (CONFIG_NF_TABLES_INET, CONFIG_NFT_CT): {error}"
            )));
        }
        let packet = event.packet;
        let piece = |from: usize, to: usize| {
            let is_last = to == packet.payload as usize;
            ForgedSegment {
                to: Side::Agent,
                seq: packet.seq.wrapping_add(from as u32),
                ack: packet.ack,
                flags: ACK | if is_last { packet.flags & FIN } else { 0 },
                window: packet.window,
                payload: payload[from..to].to_vec(),
            }
        };
        // What the agent has already is sent again only so that it acknowledges it again.
        let known = ahead(packet.seq, event.numbers.rcv_nxt);
        let undelayed = (event.due_now.max(known) as usize).min(payload.len());
        for from in (0..undelayed).step_by(LARGEST_PAYLOAD) {
            let segment = piece(from, undelayed.min(from + LARGEST_PAYLOAD));
            deliver(connection, &segment, &mut self.notices);
        }
        if event.rules == 0 || undelayed == payload.len() && undelayed != 0 {
            return;
        }

        let relays = (0..self.relays.len()).filter(|rule| event.rules >> rule & 1 != 0);
        let burst = relays
            .filter_map(|rule| self.relays[rule].as_ref())
            .map(|relay| relay.burst())
            .fold(LARGEST_PAYLOAD, usize::min);
        let mut from =
            undelayed + self.already_held(event.cookie, packet.seq.wrapping_add(undelayed as u32));
        while from < payload.len() {
            let to = payload.len().min(from + burst);
            self.hold(connection, piece(from, to), event);
            from = to;
        }
        if packet.payload == 0 {
            self.hold(connection, piece(0, 0), event);
        }
    }

    pub fn deliver_due(&mut self, now: Duration) {
        while let Some(&(due, cookie)) = self.timers.first().filter(|(due, _)| *due <= now) {
            self.timers.remove(&(due, cookie));
            let Some(queue) = self.queues.get_mut(&cookie) else {
                continue;
            };
            while let Some(held) = queue.held.pop_front_if(|held| held.due <= now) {
                deliver(&queue.connection, &held.segment, &mut self.notices);
                let seq = held.segment.seq;
                self.first_delivered.entry(cookie).or_insert(seq);
            }
            match queue.held.front() {
                Some(next) => drop(self.timers.insert((next.due, cookie))),
                None => drop(self.queues.remove(&cookie)),
            }
        }
    }

    /// The kernel learns of a NAT from the agent's own packets. On a connection that was open
    /// already it may have seen none; then the sign is that delivered bytes never arrived.
    fn was_undeliverable(&self, connection: &Tracked, event: &Event) -> bool {
        let is_resent = self.first_delivered.get(&event.cookie) == Some(&event.packet.seq);
        !connection.reports_close && is_resent && event.numbers.rcv_nxt == event.packet.seq
    }

    /// How many bytes from `seq` on are waiting here: the server resends what is not acknowledged.
    fn already_held(&self, cookie: u64, seq: u32) -> usize {
        let queue = self.queues.get(&cookie);
        let Some(queue) = queue.filter(|queue| ahead(seq, queue.taken_to) != 0) else {
            return 0;
        };
        let mut covered_to = seq;
        for Held { segment, .. } in &queue.held {
            if ahead(covered_to, segment.seq) == 0 {
                let end = segment.seq.wrapping_add(segment.payload.len() as u32);
                covered_to = covered_to.wrapping_add(ahead(covered_to, end));
            }
        }
        ahead(seq, covered_to) as usize
    }

    fn hold(&mut self, connection: &Tracked, mut segment: ForgedSegment, event: &Event) {
        let arrived = Duration::from_nanos(event.at);
        let queue = self.queues.entry(event.cookie).or_insert_with(|| Queue {
            connection: connection.clone(),
            held: VecDeque::new(),
            taken_to: segment.seq,
        });
        let previous = queue.held.back().map_or(Duration::ZERO, |held| held.due);
        let holds = self.hold_ends.get(&event.cookie);
        let mut due = arrived;
        for (rule, relay) in self.relays.iter().enumerate() {
            let Some(relay) = relay.as_ref().filter(|_| event.rules >> rule & 1 != 0) else {
                continue;
            };
            let hold_end = holds.and_then(|holds| holds.get(&rule));
            let lifts = self.rule_ends[rule].min(*hold_end.unwrap_or(&Duration::MAX));
            let times = Times {
                ready: due,
                previous,
            };
            let wanted = relay.carry(&mut segment.payload, times, &mut self.random);
            due = due.max(wanted.map_or(lifts, |wanted| wanted.min(lifts)));
        }
        due = due.max(previous);
        let end = segment.seq.wrapping_add(segment.payload.len() as u32);
        queue.taken_to = queue.taken_to.wrapping_add(ahead(queue.taken_to, end));
        if queue.held.is_empty() {
            self.timers.insert((due, event.cookie));
        }
        let rules = event.rules;
        queue.held.push_back(Held {
            segment,
            due,
            rules,
        });
    }
}

fn deliver(connection: &Tracked, segment: &ForgedSegment, notices: &mut Vec<Notice>) {
    if let Err(error) = connection.send(std::slice::from_ref(segment))
        // TCP sends again what a full queue had no room for.
        && error.kind() != std::io::ErrorKind::WouldBlock
        && error.raw_os_error() != Some(libc::ENOBUFS)
    {
        notices.push(Notice::Doubt(format!(
            "a held reply could not be delivered: {error}"
        )));
    }
}
