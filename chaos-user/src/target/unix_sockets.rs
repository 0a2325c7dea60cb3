//! The kernel's table of Unix sockets, through sock_diag(7). Both ends of a connection are in the
//! client's network namespace.

use std::io;

use netlink_packet_core::NLM_F_DUMP;
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::unix::nlas::UnixDiagName;
use netlink_packet_sock_diag::unix::{ShowFlags, StateFlags, UnixRequest};

use super::{Namespace, SocketTable};
use crate::history::port_of_socket;

#[derive(Clone, Debug)]
pub struct UnixSocket {
    pub inode: u64,
    /// The other end's inode; `None` once that is closed.
    pub peer: Option<u64>,
    /// A listener has one, and so does each socket that it accepts.
    pub path: Option<String>,
}

impl UnixSocket {
    pub fn connected_in(namespace: &Namespace) -> io::Result<Vec<Self>> {
        list(namespace, StateFlags::ESTABLISHED)
    }

    pub fn listening_in(namespace: &Namespace) -> io::Result<Vec<Self>> {
        list(namespace, StateFlags::LISTEN)
    }

    /// The port of the Postgres, or the pooler, whose end this is.
    pub fn server_port(&self) -> Option<u16> {
        port_of_socket(self.path.as_ref()?)
    }
}

fn list(namespace: &Namespace, state_flags: StateFlags) -> io::Result<Vec<UnixSocket>> {
    let request = SockDiagMessage::UnixRequest(UnixRequest {
        state_flags,
        inode: 0,
        show_flags: ShowFlags::NAME | ShowFlags::PEER,
        cookie: [0xff; 8],
    });
    let mut sockets = Vec::new();
    SocketTable::open(namespace)?.exchange(request, None, NLM_F_DUMP, |reply| {
        // A connection that has yet to be accepted has no inode.
        if let SockDiagMessage::UnixResponse(socket) = reply
            && socket.header.inode != 0
        {
            sockets.push(UnixSocket {
                inode: socket.header.inode.into(),
                peer: socket.peer().filter(|&it| it != 0).map(Into::into),
                path: socket.name().map(|name| match name {
                    UnixDiagName::Pathname(path) => path.to_string_lossy().into_owned(),
                    UnixDiagName::Abstract(name) => format!("@{}", String::from_utf8_lossy(name)),
                }),
            });
        }
    })?;
    Ok(sockets)
}
