//! The end of a half-open connection that gets no reset until the fault lifts.

use std::io;

use anyhow::Result;
use nix::sys::socket::{setsockopt, sockopt::TcpRepair};
use nix::sys::stat::fstat;
use socket2::{Domain, SockFilter, Socket, Type};

use super::confirmations::Confirmations;
use crate::faults::{Cut, Ending, Remains, Side};
use crate::kernel::half_open::HalfOpen;
use crate::kernel::now;
use crate::kernel::resets::send_first;
use crate::kernel::tracked::Tracked;
use crate::kernel::undo_entry::{RemoveEntry, UndoEntry, UndoJournal};

pub struct SilentPeer {
    half_open: HalfOpen,
    sink: Option<Socket>,
    remove_entry: RemoveEntry,
}

impl SilentPeer {
    /// Call it before the other end is cut, so that the journal is never behind.
    pub fn keep(
        connection: &Tracked,
        cut: &Cut,
        ending: &dyn Ending,
        journal: &dyn UndoJournal,
    ) -> Result<Self> {
        let mut half_open = HalfOpen::of(connection, cut);
        half_open.resets.retain(|it| it.to == Side::Server);
        half_open.resets.extend(ending.last_for_agent(cut));
        let sink = (ending.remains() == Remains::Server).then(|| open_sink(connection));
        let sink = sink.transpose()?;
        half_open.sink = sink.as_ref().map(fstat).transpose()?.map(|it| it.st_ino);
        Ok(Self {
            remove_entry: journal.record(&UndoEntry::HalfOpen(half_open.clone()))?,
            half_open,
            sink,
        })
    }

    pub fn is_server(&self) -> bool {
        self.sink.is_some()
    }

    pub fn reset(self, connection: &Tracked, confirmations: &mut Confirmations) {
        drop(self.sink);
        // If this fails it stays in the journal, which tries again when the run closes.
        let sent = send_first(&connection.network, &self.half_open)
            .inspect_err(|error| tracing::debug!(%error, "cannot reset a half-open connection"));
        let remove_entry = sent.is_ok().then_some(self.remove_entry);
        let (checks, network) = (&mut confirmations.checks, connection.network.clone());
        checks.add(network, self.half_open, now(), remove_entry);
    }
}

/// Swallows what the server sends to the agent's address once the agent's socket is gone, so
/// that the agent's kernel does not answer with a reset.
///
/// TCP looks for a listener when no connection matches, and runs its filter before anything
/// else. Unlike a firewall rule this ends with the process, and needs no netfilter.
fn open_sink(connection: &Tracked) -> io::Result<Socket> {
    let address = connection.route.scoped(connection.route.client);
    let open = || Socket::new(Domain::for_address(address), Type::STREAM, None);
    let sink = connection.network.namespace.enter(open)?;
    const DROP_ALL: SockFilter = SockFilter::new((libc::BPF_RET | libc::BPF_K) as u16, 0, 0, 0);
    sink.attach_filter(&[DROP_ALL])?;
    // Repair mode may share a port with the socket that still has it.
    setsockopt(&sink, TcpRepair, &1)?;
    sink.bind(&address.into())?;
    sink.listen(0)?;
    Ok(sink)
}
