//! A connection that may have lost one end while the other knows nothing.

use chaos_ebpf::{ACK, ahead};
use serde::{Deserialize, Serialize};

use super::tracked::Tracked;
use crate::faults::{Cut, ForgedSegment, Side};
use crate::target::Route;

/// All that another process needs to reset what remains. It is stored in the undo journal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HalfOpen {
    pub(super) namespace: u64,
    pub(super) route: Route,
    pub(super) resets: Vec<ForgedSegment>,
    /// The inode of the listener by which this run keeps the server's end open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) sink: Option<u64>,
}

impl HalfOpen {
    /// With resets for both ends, since pgchaos may die before it has ended the first.
    pub(super) fn of(connection: &Tracked, cut: &Cut) -> Self {
        let mut resets = cut.resets_for_server();
        resets.push(cut.reset_for_agent());
        Self {
            namespace: connection.network.namespace.inode(),
            route: connection.route,
            resets,
            sink: None,
        }
    }

    pub(super) fn resets_for(&self, side: Side) -> impl Iterator<Item = &ForgedSegment> {
        self.resets.iter().filter(move |reset| reset.to == side)
    }

    /// A segment that a server answers with an ACK while it has the connection, and with a reset
    /// afterwards. `None` if the server never had it.
    ///
    /// It lies before all that the server has yet to read, so its byte is never delivered. Without
    /// that byte, Linux would answer only twice a second.
    pub(super) fn keepalive(&self, agent_has_socket: bool) -> Option<ForgedSegment> {
        let numbers = self.resets_for(Side::Server).map(|reset| reset.seq);
        let earliest =
            numbers.reduce(|one, other| if ahead(one, other) == 0 { other } else { one })?;
        let expected = self.resets_for(Side::Agent).last()?.seq;
        // The server's reset takes this number, and must not end a socket that was only closed.
        let ack = expected.wrapping_sub(if agent_has_socket { 2 } else { 0 });
        Some(ForgedSegment {
            payload: vec![0],
            ..ForgedSegment::bare(Side::Server, ACK, earliest.wrapping_sub(2), ack)
        })
    }
}

#[cfg(test)]
impl HalfOpen {
    /// From this port on loopback, with resets for the server at these numbers.
    pub(super) fn example(port: u16, for_server: &[u32]) -> Self {
        let reset = |to, seq| ForgedSegment::bare(to, chaos_ebpf::RST, seq, 0);
        let resets = for_server.iter().map(|&seq| reset(Side::Server, seq));
        let [client, server] = [port, 5432].map(|port| ([127, 0, 0, 1], port).into());
        Self {
            namespace: 1,
            route: Route {
                client,
                server,
                interface: 0,
            },
            resets: resets.chain([reset(Side::Agent, 900)]).collect(),
            sink: None,
        }
    }
}

#[test]
fn a_keepalive_ends_before_the_earliest_number_that_the_server_may_expect() {
    for (numbers, has_socket, expected) in [
        (&[100, 300][..], false, Some((98, 900))),
        (&[5, u32::MAX - 9], true, Some((u32::MAX - 11, 898))),
        (&[], false, None),
    ] {
        let keepalive = HalfOpen::example(40000, numbers).keepalive(has_socket);
        assert_eq!(keepalive.map(|it| (it.seq, it.ack)), expected);
    }
}
