//! Sends TCP segments in the name of either end of a connection.

use std::io;
use std::net::{Ipv6Addr, SocketAddr, SocketAddrV6};

use chaos_ebpf::{ACK, Ends, FIN, FORGED_MARK, RST};
use etherparse::{PacketBuilder, TcpHeader};
use serde::{Deserialize, Serialize};
use socket2::{Domain, Protocol, Socket, Type};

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

/// Raw sockets of one address family, in the agent's network namespace.
pub struct Forge {
    /// Marked, so that the ingress hook lets its packets through a hold.
    to_agent: Socket,
    /// Unmarked, so that its packets are routed and translated as the agent's own are.
    to_server: Socket,
}

impl Forge {
    pub fn open(domain: Domain) -> io::Result<Self> {
        let open = || Socket::new(domain, Type::RAW, Some(Protocol::from(libc::IPPROTO_RAW)));
        let forge = Self {
            to_agent: open()?,
            to_server: open()?,
        };
        forge.to_agent.set_mark(FORGED_MARK)?;
        Ok(forge)
    }

    pub fn socket(&self) -> &Socket {
        &self.to_agent
    }

    pub fn send(&self, route: &Route, forgery: &Forgery) -> io::Result<()> {
        let (socket, from, mut to) = match forgery.to {
            Side::Agent => (&self.to_agent, route.server, route.client),
            Side::Server => (&self.to_server, route.client, route.server),
        };
        let packet = encode(from, to, forgery)?;
        // A raw socket reads a port as a protocol number.
        to.set_port(0);
        socket
            .send_to_with_flags(&packet, &route.scoped(to).into(), libc::MSG_DONTWAIT)
            .map(drop)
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
