//! Sends TCP segments in the name of either end of a connection.

use std::io;
use std::net::SocketAddr;

use chaos_ebpf::{ACK, FIN, FORGED_MARK, RST};
use etherparse::{PacketBuilder, TcpHeader};
use socket2::{Domain, Protocol, Socket, Type};

use super::sendmmsg::{self, Datagram};
use crate::faults::{ForgedSegment, Side};
use crate::target::Route;

/// Leaves room for the headers within an IP packet's 16-bit length.
pub const LARGEST_PAYLOAD: usize = 65_000;

/// A raw socket of one address family, in the agent's network namespace.
pub struct RawSocket(pub Socket);

impl RawSocket {
    pub fn open(domain: Domain) -> io::Result<Self> {
        let socket = Socket::new(domain, Type::RAW, Some(Protocol::from(libc::IPPROTO_RAW)))?;
        // Each packet has a mark of its own. This shows at once whether we may set one.
        socket.set_mark(0)?;
        Ok(Self(socket))
    }

    pub fn send<'a>(
        &self,
        segments: impl Iterator<Item = (&'a Route, &'a ForgedSegment)>,
    ) -> io::Result<()> {
        let datagrams: io::Result<Vec<_>> = segments.map(datagram).collect();
        sendmmsg::send(&self.0, &datagrams?)
    }
}

fn datagram((route, segment): (&Route, &ForgedSegment)) -> io::Result<Datagram> {
    let (mark, from, mut to) = match segment.to {
        // Marked, so that the ingress hook lets it through a hold.
        Side::Agent => (FORGED_MARK, route.server, route.client),
        // Unmarked, so that it is routed and translated as the agent's own are.
        Side::Server => (0, route.client, route.server),
    };
    let bytes = encode(from, to, segment)?;
    // A raw socket reads a port as a protocol number.
    to.set_port(0);
    let to = route.scoped(to).into();
    Ok(Datagram { bytes, to, mark })
}

fn encode(from: SocketAddr, to: SocketAddr, segment: &ForgedSegment) -> io::Result<Vec<u8>> {
    const HOP_LIMIT: u8 = 64;
    let ip = match (from, to) {
        (SocketAddr::V4(from), SocketAddr::V4(to)) => {
            PacketBuilder::ipv4(from.ip().octets(), to.ip().octets(), HOP_LIMIT)
        }
        (SocketAddr::V6(from), SocketAddr::V6(to)) => {
            PacketBuilder::ipv6(from.ip().octets(), to.ip().octets(), HOP_LIMIT)
        }
        _ => {
            return Err(io::Error::other(
                "a connection's ends are of two address families",
            ));
        }
    };
    let builder = ip.tcp_header(TcpHeader {
        acknowledgment_number: segment.ack,
        ack: segment.flags & ACK != 0,
        fin: segment.flags & FIN != 0,
        rst: segment.flags & RST != 0,
        psh: !segment.payload.is_empty(),
        ..TcpHeader::new(from.port(), to.port(), segment.seq, segment.window)
    });
    let mut packet = Vec::with_capacity(builder.size(segment.payload.len()));
    let written = builder.write(&mut packet, &segment.payload);
    written.map(|()| packet).map_err(io::Error::other)
}
