//! The sockets that pgchaos keeps open in each network namespace that agents live in.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::io;
use std::rc::Rc;

use nix::sys::socket::getsockopt;
use nix::{getsockopt_impl, sockopt_impl};
use socket2::Domain;

use super::notrack::Notrack;
use super::raw_socket::RawSocket;
use crate::faults::ForgedSegment;
use crate::target::{Namespace, Route, SocketTable};

const SO_NETNS_COOKIE: i32 = 71;
// The name that the programs have for a socket's namespace.
sockopt_impl!(NetnsCookie, GetOnly, libc::SOL_SOCKET, SO_NETNS_COOKIE, u64);

pub struct Network {
    pub namespace: Namespace,
    pub table: RefCell<SocketTable>,
    v4: RawSocket,
    /// Missing on a kernel without IPv6.
    v6: Option<RawSocket>,
    notrack: OnceCell<Option<Notrack>>,
}

impl Network {
    pub fn open(namespace: Namespace) -> io::Result<Self> {
        let open = RawSocket::open;
        let (v4, v6) = namespace.enter(|| Ok((open(Domain::IPV4)?, open(Domain::IPV6).ok())))?;
        Ok(Self {
            table: RefCell::new(SocketTable::open(&namespace)?),
            namespace,
            v4,
            v6,
            notrack: OnceCell::new(),
        })
    }

    /// Lets forged payloads reach the connections that this namespace translates. Only the first
    /// call does anything, so a failure is reported once.
    pub fn bypass_nat(&self) -> io::Result<()> {
        let mut outcome = Ok(());
        self.notrack.get_or_init(|| {
            let installed = Notrack::install(&self.namespace);
            installed.map_err(|error| outcome = Err(error)).ok()
        });
        outcome
    }

    pub fn send(&self, route: &Route, segments: &[ForgedSegment]) -> io::Result<()> {
        let socket = self.raw_socket(route).ok_or(io::ErrorKind::Unsupported)?;
        socket.send(segments.iter().map(|segment| (route, segment)))
    }

    pub fn raw_socket(&self, route: &Route) -> Option<&RawSocket> {
        match route.client.is_ipv4() {
            true => Some(&self.v4),
            false => self.v6.as_ref(),
        }
    }
}

#[derive(Default)]
pub struct Networks {
    by_cookie: HashMap<u64, Rc<Network>>,
}

impl Networks {
    pub fn add(&mut self, namespace: Namespace) -> io::Result<Rc<Network>> {
        let is_same = |known: &&Rc<Network>| known.namespace.inode() == namespace.inode();
        if let Some(known) = self.by_cookie.values().find(is_same) {
            return Ok(known.clone());
        }
        let network = Rc::new(Network::open(namespace)?);
        let cookie = getsockopt(&network.v4.0, NetnsCookie)?;
        self.by_cookie.insert(cookie, network.clone());
        Ok(network)
    }

    /// The namespace of a socket that `pid` has just connected.
    pub fn find(&mut self, cookie: u64, pid: u32) -> Option<Rc<Network>> {
        let everywhere = std::iter::once_with(Namespace::all).flatten();
        let mut candidates = Namespace::of_threads(pid).chain(everywhere);
        while !self.by_cookie.contains_key(&cookie) {
            // One that cannot be opened has just gone.
            let _ = self.add(candidates.next()?);
        }
        self.by_cookie.get(&cookie).cloned()
    }

    /// An open socket keeps a stopped container's namespace alive, and with it its address.
    pub fn release_unused(&mut self) {
        self.by_cookie.retain(|_, it| Rc::strong_count(it) > 1);
    }
}
