//! The two ends of a connection.

use std::net::{Ipv6Addr, SocketAddr, SocketAddrV6};

use chaos_ebpf::Ends;
use serde::{Deserialize, Serialize};

use crate::history;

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

    pub fn ends(&self) -> history::Ends {
        let Self { client, server, .. } = *self;
        history::Ends::Tcp { client, server }
    }

    /// A link-local address means nothing without its interface.
    pub fn scoped(&self, address: SocketAddr) -> SocketAddr {
        match address {
            SocketAddr::V6(v6) => SocketAddrV6::new(*v6.ip(), v6.port(), 0, self.interface).into(),
            v4 => v4,
        }
    }
}
