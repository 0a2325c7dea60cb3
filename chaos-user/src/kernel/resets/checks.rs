//! Sends a server its resets again until it says that the connection is gone.
//!
//! TCP never repeats a reset, and a backend that misses one keeps its locks for hours.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;
use std::{fmt, io};

use super::answers::Answers;
use crate::faults::Side;
use crate::kernel::half_open::HalfOpen;
use crate::kernel::network::Network;
use crate::target::Route;

/// The waits between tries double from 2 ms up to this, and come to about 2 s in all.
const LONGEST_WAIT: Duration = Duration::from_millis(50);
const TRIES: u32 = 44;
/// The most work between two turns of the run's loop.
const TRIES_A_TURN: usize = 64;

/// Why a server's end is not known to be gone.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Unconfirmed {
    StillOpen,
    /// It answered at first and then no more, as behind a firewall that has seen the reset.
    FellSilent,
    NeverAnswered,
    Failed(String),
}

/// `T` is the caller's, and comes back with the outcome.
#[derive(Default)]
pub struct Checks<T> {
    checks: HashMap<u64, Check<T>>,
    timers: BTreeSet<(Duration, u64)>,
    paths: HashMap<PathKey, Path>,
    serial: u64,
}

type Checked<T> = (T, Route, Result<(), Unconfirmed>);

struct Check<T> {
    tag: T,
    network: Rc<Network>,
    half_open: HalfOpen,
    due: Duration,
    tries: u32,
    /// The try after which the server last showed that it has the connection.
    open_at_try: Option<u32>,
    error: Option<io::Error>,
}

/// A namespace, an address in it, and a server.
type PathKey = (u64, IpAddr, SocketAddr);

/// It is open only while a check needs it, since every TCP segment in the namespace pays for it.
struct Path {
    answers: Answers,
    by_client_port: HashMap<u16, Vec<u64>>,
}

impl<T> Checks<T> {
    pub fn add(&mut self, network: Rc<Network>, half_open: HalfOpen, due: Duration, tag: T) {
        self.serial += 1;
        self.timers.insert((due, self.serial));
        let check = Check {
            tag,
            network,
            half_open,
            due,
            tries: 0,
            open_at_try: None,
            error: None,
        };
        self.checks.insert(self.serial, check);
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.timers.first().map(|&(due, _)| due)
    }

    /// Never blocks. Gives the checks that have ended.
    pub fn poll(&mut self, now: Duration) -> Vec<Checked<T>> {
        let mut ended = Vec::new();
        if self.next_due().is_none_or(|due| due > now) {
            return ended;
        }
        self.read_answers(&mut ended);
        for _ in 0..TRIES_A_TURN {
            let Some(&(_, id)) = self.timers.first().filter(|(due, _)| *due <= now) else {
                break;
            };
            if let Some(outcome) = self.try_once(id, now) {
                ended.extend(self.end(id, outcome));
            }
        }
        // A server on this host has answered by now.
        self.read_answers(&mut ended);
        self.paths.retain(|_, path| !path.by_client_port.is_empty());
        ended
    }

    /// Gives the outcome, once there is one.
    fn try_once(&mut self, id: u64, now: Duration) -> Option<Result<(), Unconfirmed>> {
        let check = self.checks.get_mut(&id)?;
        if check.tries == TRIES {
            return Some(Err(check.give_up()));
        }
        match check.send(id, &mut self.paths) {
            Ok(false) => return Some(Ok(())),
            sent => check.error = sent.err(),
        }
        self.timers.remove(&(check.due, id));
        check.due = now + LONGEST_WAIT.min(Duration::from_millis(2 << check.tries));
        check.tries += 1;
        self.timers.insert((check.due, id));
        None
    }

    fn read_answers(&mut self, ended: &mut Vec<Checked<T>>) {
        let mut answered = Vec::new();
        for path in self.paths.values() {
            // An answer that cannot be read is asked for again.
            for answer in path.answers.take().unwrap_or_default() {
                let ids = path.by_client_port.get(&answer.client_port);
                answered.extend(ids.into_iter().flatten().map(|&id| (id, answer.is_reset)));
            }
        }
        for (id, is_reset) in answered {
            if is_reset {
                ended.extend(self.end(id, Ok(())));
            } else if let Some(check) = self.checks.get_mut(&id) {
                check.open_at_try = Some(check.tries);
            }
        }
    }

    fn end(&mut self, id: u64, outcome: Result<(), Unconfirmed>) -> Option<Checked<T>> {
        let check = self.checks.remove(&id)?;
        self.timers.remove(&(check.due, id));
        let route = check.half_open.route;
        if let Some(path) = self.paths.get_mut(&check.path_key())
            && let Some(ids) = path.by_client_port.get_mut(&route.client.port())
        {
            ids.retain(|other| *other != id);
            if ids.is_empty() {
                path.by_client_port.remove(&route.client.port());
            }
        }
        Some((check.tag, route, outcome))
    }
}

impl<T> Check<T> {
    fn path_key(&self) -> PathKey {
        let Route { client, server, .. } = self.half_open.route;
        (self.half_open.namespace, client.ip(), server)
    }

    /// False if there is nothing to confirm.
    fn send(&self, id: u64, paths: &mut HashMap<PathKey, Path>) -> io::Result<bool> {
        let (network, half_open) = (&self.network, &self.half_open);
        let route = &half_open.route;
        let agent_has_socket = match AgentsEnd::of(network, half_open)? {
            AgentsEnd::Gone => false,
            AgentsEnd::ClosedByUs => true,
            AgentsEnd::InUse | AgentsEnd::AnotherRuns => return Ok(false),
        };
        let Some(keepalive) = half_open.keepalive(agent_has_socket) else {
            return Ok(false);
        };
        let path = match paths.entry(self.path_key()) {
            Entry::Occupied(path) => path.into_mut(),
            Entry::Vacant(place) => place.insert(Path {
                answers: Answers::open(&network.namespace, route.server)?,
                by_client_port: HashMap::new(),
            }),
        };
        let ids = path.by_client_port.entry(route.client.port()).or_default();
        ids.extend((!ids.contains(&id)).then_some(id));
        // The first keepalive goes ahead, to show whether the path carries anything at all.
        let mut segments = Vec::from_iter((self.tries == 0).then(|| keepalive.clone()));
        segments.extend(half_open.resets_for(Side::Server).cloned());
        segments.push(keepalive);
        network.send(route, &segments).map(|()| true)
    }

    fn give_up(&self) -> Unconfirmed {
        match (self.open_at_try, &self.error) {
            (Some(last), _) if last > TRIES / 2 => Unconfirmed::StillOpen,
            (_, Some(error)) => Unconfirmed::Failed(error.to_string()),
            (Some(_), None) => Unconfirmed::FellSilent,
            (None, None) => Unconfirmed::NeverAnswered,
        }
    }
}

/// What has the connection's address and port in the agent's namespace.
pub enum AgentsEnd {
    Gone,
    /// It has had a forged FIN.
    ClosedByUs,
    /// The connection was never cut and has moved on, or a new one has its port.
    InUse,
    /// Another run has orphaned the connection too, and resets it when its own fault lifts.
    AnotherRuns,
}

impl AgentsEnd {
    pub fn of(network: &Network, half_open: &HalfOpen) -> io::Result<Self> {
        const CLOSE_WAIT: u32 = chaos_ebpf::TCP_CLOSE_WAIT;
        const LAST_ACK: u32 = 9;
        const LISTEN: u32 = 10;
        let Some(socket) = network.table.borrow_mut().receiver_for(half_open.route)? else {
            return Ok(Self::Gone);
        };
        // A listener's send queue is its backlog, and only a sink has none.
        let is_sink = socket.client == half_open.route.client && socket.unacknowledged == 0;
        let is_anothers = half_open.sink.is_some_and(|own| own != socket.inode);
        Ok(match socket.state {
            LISTEN if is_sink && is_anothers => Self::AnotherRuns,
            LISTEN => Self::Gone,
            CLOSE_WAIT | LAST_ACK => Self::ClosedByUs,
            _ => Self::InUse,
        })
    }
}

impl fmt::Display for Unconfirmed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StillOpen => f.write_str("its resets do not arrive"),
            Self::FellSilent | Self::NeverAnswered => f.write_str("it does not answer"),
            Self::Failed(error) => write!(f, "its resets cannot be sent: {error}"),
        }
    }
}
