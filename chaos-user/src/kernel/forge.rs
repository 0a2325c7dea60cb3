//! Sends TCP segments in the name of either end of a connection.

use std::io;
use std::net::{Ipv6Addr, SocketAddr, SocketAddrV6};

use chaos_ebpf::{ACK, Ends, FIN, FORGED_MARK, RST};
use etherparse::{PacketBuilder, TcpHeader};
use serde::{Deserialize, Serialize};
use socket2::{Domain, Protocol, Socket, Type};

use super::burst::{self, Datagram};
use crate::faults::{Forgery, Side};

/// Leaves room for the headers within an IP packet's 16-bit length.
pub const LARGEST_PAYLOAD: usize = 65_000;

/// A connection as the agent's socket sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    pub client: SocketAddr,
    pub server: SocketAddr,
    pub interface: u32,
}

impl Route {
    pub fn of(ends: &Ends) -> Self {
        let address =
            |words| Ipv6Addr::from(bytemuck::cast::<[u32; 4], [u8; 16]>(words)).to_canonical();
        Self {
            client: (address(ends.local), ends.local_port).into(),
            server: (address(ends.remote), ends.remote_port).into(),
            interface: ends.interface,
        }
    }

    /// A link-local address means nothing without its interface.
    pub fn scoped(&self, address: SocketAddr) -> SocketAddr {
        match address {
            SocketAddr::V6(v6) => SocketAddrV6::new(*v6.ip(), v6.port(), 0, self.interface).into(),
            v4 => v4,
        }
    }
}

/// A raw socket of one address family, in the agent's network namespace.
pub struct Forge(Socket);

impl Forge {
    pub fn open(domain: Domain) -> io::Result<Self> {
        let socket = Socket::new(domain, Type::RAW, Some(Protocol::from(libc::IPPROTO_RAW)))?;
        // Each packet has a mark of its own. This shows at once whether we may set one.
        socket.set_mark(0)?;
        Ok(Self(socket))
    }

    pub fn socket(&self) -> &Socket {
        &self.0
    }

    /// All or none of them leave if pgchaos is killed, so no end is reset without the other.
    pub fn send(&self, route: &Route, forgeries: &[Forgery]) -> io::Result<()> {
        let datagram = |forgery: &Forgery| {
            let (mark, from, mut to) = match forgery.to {
                // Marked, so that the ingress hook lets it through a hold.
                Side::Agent => (FORGED_MARK, route.server, route.client),
                // Unmarked, so that it is routed and translated as the agent's own are.
                Side::Server => (0, route.client, route.server),
            };
            let bytes = encode(from, to, forgery)?;
            // A raw socket reads a port as a protocol number.
            to.set_port(0);
            let to = route.scoped(to).into();
            Ok(Datagram { bytes, to, mark })
        };
        let datagrams: io::Result<Vec<_>> = forgeries.iter().map(datagram).collect();
        burst::send(&self.0, &datagrams?)
    }
}

fn encode(from: SocketAddr, to: SocketAddr, forgery: &Forgery) -> io::Result<Vec<u8>> {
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
        acknowledgment_number: forgery.ack,
        ack: forgery.flags & ACK != 0,
        fin: forgery.flags & FIN != 0,
        rst: forgery.flags & RST != 0,
        psh: !forgery.payload.is_empty(),
        ..TcpHeader::new(from.port(), to.port(), forgery.seq, forgery.window)
    });
    let mut packet = Vec::with_capacity(builder.size(forgery.payload.len()));
    builder
        .write(&mut packet, &forgery.payload)
        .map_err(io::Error::other)?;
    Ok(packet)
}
