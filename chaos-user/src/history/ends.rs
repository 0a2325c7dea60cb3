//! The two ends of a connection, over TCP or a Unix socket.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ends {
    Tcp {
        client: SocketAddr,
        server: SocketAddr,
    },
    Unix(UnixEnds),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnixEnds {
    /// As the server bound it. An abstract name starts with `@`.
    pub path: String,
    /// The PID by which the server knows its backend, which differs from the host's in a container.
    pub backend: u32,
}

/// How the server's list of backends names a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ClientId {
    Port(u16),
    /// The client of a Unix socket has no address.
    Backend(u32),
}

impl Ends {
    /// As an event stores them: the client, the server, and the Unix socket.
    pub fn into_fields(
        self,
    ) -> (
        Option<SocketAddr>,
        Option<SocketAddr>,
        Option<Box<UnixEnds>>,
    ) {
        match self {
            Self::Tcp { client, server } => (Some(client), Some(server), None),
            Self::Unix(ends) => (None, None, Some(Box::new(ends))),
        }
    }
}

/// The port after which a server's socket is named.
pub fn port_of_socket(path: &str) -> Option<u16> {
    path.rsplit_once(".s.PGSQL.")?.1.parse().ok()
}
