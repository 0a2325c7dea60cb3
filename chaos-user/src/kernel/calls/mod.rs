//! Turns what the agents send to anything but the database into events: calls, traffic that is
//! unseen, and other hosts. Bodies, queries and headers go no further than this module.

mod answers;
mod hosts;
mod http;
mod openssl;
mod stream;
#[cfg(test)]
mod tests;
mod tls;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::os::fd::OwnedFd;
use std::time::Duration;

use anyhow::Result;
use chaos_ebpf::{Piece, PieceKind};
use tokio::io::unix::AsyncFd;

use self::answers::Answers;
pub use self::answers::Request;
use self::hosts::{DNS_PORT, Hosts, host_of};
use self::openssl::Probes;
use self::stream::Stream;
use self::tls::Plaintexts;
use super::now;
use super::programs::{Programs, Ring};
use super::rings::watch;
use crate::experiment::Plan;
use crate::history::{Event, Unseen, WhyUnseen};
use crate::target::{AgentId, Process, Route, TargetAgents};

/// The most work between two turns of the run's loop, which must renew the lease on time.
const PIECES_A_TURN: usize = 4096;
/// An agent may send many unseen packets a second, which the history gets as one sum.
const BETWEEN_SUMS: Duration = Duration::from_millis(250);

pub struct Capture {
    ring: Ring,
    watched: AsyncFd<OwnedFd>,
    /// Reading stopped short of the ring's end.
    pub has_backlog: bool,
    pub answers: Answers,
    probes: Probes,
    plaintexts: Plaintexts,
    streams: HashMap<u64, Stream>,
    hosts: Hosts,
    unseen: BTreeMap<(Option<String>, WhyUnseen), u64>,
    next_sum: Duration,
    events: Vec<Event>,
}

impl Capture {
    pub fn new(plan: &Plan, port: u16, programs: &mut Programs) -> Result<Self> {
        let ring = programs.take_ring("PIECES")?;
        let watched = watch(&*ring.borrow())?;
        Ok(Self {
            watched,
            ring,
            has_backlog: false,
            answers: Answers::default(),
            probes: Probes::new(programs)?,
            plaintexts: Plaintexts::default(),
            streams: HashMap::new(),
            hosts: Hosts::new(plan.postgres.server.dsn(), port)?,
            unseen: BTreeMap::new(),
            next_sum: Duration::ZERO,
            events: Vec::new(),
        })
    }

    /// The caller reads the ring to its end before it waits again.
    pub async fn wait(&self) {
        if let Ok(mut ready) = self.watched.readable().await {
            ready.clear_ready();
        }
    }

    pub fn read(&mut self, target: &mut TargetAgents, programs: &mut Programs) {
        let mut captured = Vec::new();
        self.has_backlog = true;
        for _ in 0..PIECES_A_TURN {
            let Some(piece) = next_piece(&self.ring, &mut captured) else {
                self.has_backlog = false;
                break;
            };
            let server = Route::of(&piece.ends).server;
            let mut owner = || target.owner(piece.pid, 0, piece.cgroup, true);
            match piece.kind {
                PieceKind::PLAINTEXT => self.plaintexts.insert(piece.id, piece.len, &captured),
                PieceKind::ACCEPTED | PieceKind::ANSWER => self.answers.take(&piece),
                PieceKind::END => self.end(piece.id),
                PieceKind::SEGMENT if server.port() != DNS_PORT => {
                    if let Entry::Vacant(entry) = self.streams.entry(piece.id) {
                        let agent = owner().map(|id| target.agent(id).name.clone());
                        entry.insert(Stream::new(agent, server));
                    }
                    self.take_segment(&piece, &captured);
                }
                PieceKind::HELLO | PieceKind::HELD_HELLO => {
                    let agent = owner();
                    self.attach_probes(&piece, agent, target, programs);
                }
                _ if server.port() == DNS_PORT => {}
                kind => {
                    let other = self.hosts.note_address(server, None);
                    self.events.extend(other.map(Event::OtherHost));
                    if kind == PieceKind::DATAGRAM {
                        let to = format!("{}:{}", host_of(server.ip()), server.port());
                        let sum = self.unseen.entry((Some(to), WhyUnseen::NotTcp));
                        *sum.or_default() += u64::from(piece.len);
                    } else if self.hosts.note_local_service(server) {
                        self.events.push(Event::LocalService { address: server });
                    }
                }
            }
        }
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        if !self.unseen.is_empty() && now() >= self.next_sum {
            self.next_sum = now() + BETWEEN_SUMS;
            let sums = std::mem::take(&mut self.unseen).into_iter();
            let event = |((to, why), bytes)| Event::UnseenTraffic(Unseen { to, why, bytes });
            self.events.extend(sums.map(event));
        }
        self.events.extend(self.answers.take_event());
        std::mem::take(&mut self.events)
    }

    /// Has the next [`Self::take_events`] give all that is left. `lost` counts the kernel's losses.
    pub fn finish(&mut self, lost: u64) {
        let unfinished = Vec::from_iter(self.streams.values_mut().flat_map(Stream::finish));
        self.keep(unfinished);
        (self.unseen).extend((lost > 0).then_some(((None, WhyUnseen::FullRing), lost)));
        self.next_sum = Duration::ZERO;
    }

    fn take_segment(&mut self, piece: &Piece, captured: &[u8]) {
        let Some(stream) = self.streams.get_mut(&piece.id) else {
            return;
        };
        let events = stream.read((piece.offset, piece.len), captured, &mut self.plaintexts);
        let name = stream.name.as_deref();
        let other = match &stream.target {
            Some((host, port)) => self.hosts.note_name((host, *port), name),
            None => self.hosts.note_address(stream.server, name),
        };
        self.events.extend(other.map(Event::OtherHost));
        self.keep(events);
    }

    /// A script's last bytes are recorded before its exit, and so before any second run.
    fn end(&mut self, cookie: u64) {
        if let Some(mut stream) = self.streams.remove(&cookie) {
            self.keep(stream.finish());
            self.next_sum = Duration::ZERO;
        }
    }

    fn keep(&mut self, events: Vec<Event>) {
        for event in events {
            match event {
                Event::UnseenTraffic(Unseen { to, why, bytes }) => {
                    *self.unseen.entry((to, why)).or_default() += bytes;
                }
                event => self.events.push(event),
            }
        }
    }

    fn attach_probes(
        &mut self,
        hello: &Piece,
        agent: Option<AgentId>,
        target: &TargetAgents,
        programs: &mut Programs,
    ) {
        let pids = match Process::sees_the_hosts_pids() {
            true => vec![hello.pid],
            false => agent.map_or_else(Vec::new, |id| target.agent(id).current_pids()),
        };
        let attached = self.probes.attach(&pids, programs);
        if let Err(error) = self.probes.release(hello.pid).and(attached) {
            let text = format!("{error:#}");
            self.events.push(Event::Note { text });
        }
        if let Some(&pid) = pids.first().filter(|_| hello.kind == PieceKind::HELD_HELLO) {
            let _otherwise_tcp_has_a_timer = openssl::prompt(hello, pid);
        }
    }
}

fn next_piece(ring: &Ring, captured: &mut Vec<u8>) -> Option<Piece> {
    let mut ring = ring.borrow_mut();
    let entry = ring.next()?;
    let (piece, bytes) = entry.split_at(size_of::<Piece>());
    let piece: Piece = bytemuck::pod_read_unaligned(piece);
    bytes[..piece.captured as usize].clone_into(captured);
    Some(piece)
}
