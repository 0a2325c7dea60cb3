//! A connection with one end gone and the other kept in the dark.

use std::io;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use socket2::{Domain, SockFilter, Socket, Type};

use super::network::Network;
use super::tracked::Tracked;
use crate::faults::Forgery;
use crate::target::{Namespace, Route};

/// All that another process needs to reset what remains. It is stored in the undo journal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HalfCut {
    pub(super) namespace: u64,
    pub(super) route: Route,
    pub(super) resets: Vec<Forgery>,
}

impl HalfCut {
    pub fn finish(&self) -> Result<()> {
        // A namespace that is gone has taken the route to the other end with it.
        let Some(namespace) = Namespace::all()
            .into_iter()
            .find(|found| found.inode() == self.namespace)
        else {
            return Ok(());
        };
        let network = Network::open(namespace)?;
        let sent = network.send(&self.route, &self.resets);
        sent.with_context(|| format!("cannot reset the connection from {}", self.route.client))
    }
}

/// Swallows what the server sends to the agent's address once the agent's socket is gone, so
/// that the agent's kernel does not answer with a reset.
///
/// TCP looks for a listener when no connection matches, and runs its filter before anything
/// else. Unlike a firewall rule this ends with the process, and needs no netfilter.
pub(super) fn open_sink(connection: &Tracked) -> io::Result<Socket> {
    let address = connection.route.scoped(connection.route.client);
    let sink = connection
        .network
        .namespace
        .enter(|| Socket::new(Domain::for_address(address), Type::STREAM, None))?;
    const DROP_ALL: SockFilter = SockFilter::new((libc::BPF_RET | libc::BPF_K) as u16, 0, 0, 0);
    sink.attach_filter(&[DROP_ALL])?;
    // Repair mode may share a port with the socket that still has it.
    let on: i32 = 1;
    // SAFETY: the kernel reads the `size_of::<i32>()` bytes of `on`.
    let failed = unsafe {
        libc::setsockopt(
            sink.as_raw_fd(),
            libc::IPPROTO_TCP,
            libc::TCP_REPAIR,
            (&raw const on).cast(),
            size_of::<i32>() as libc::socklen_t,
        )
    };
    if failed != 0 {
        return Err(io::Error::last_os_error());
    }
    sink.bind(&address.into())?;
    sink.listen(0)?;
    Ok(sink)
}
