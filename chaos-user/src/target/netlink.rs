//! What the kernel's socket table and nftables both need of netlink.

use std::io;

use netlink_packet_core::{NLM_F_REQUEST, NetlinkMessage, NetlinkPayload, NetlinkSerializable};
use netlink_sys::{Socket, SocketAddr};

use super::Namespace;

pub fn connect(namespace: &Namespace, protocol: isize) -> io::Result<Socket> {
    let socket = namespace.enter(|| Socket::new(protocol))?;
    socket.connect(&SocketAddr::new(0, 0)).map(|()| socket)
}

/// `kind` replaces the payload's own type of message.
pub fn request(payload: impl NetlinkSerializable, kind: Option<u16>, flags: u16) -> Vec<u8> {
    let mut message = NetlinkMessage::new(<_>::default(), NetlinkPayload::InnerMessage(payload));
    message.finalize();
    message.header.flags = NLM_F_REQUEST | flags;
    message.header.message_type = kind.unwrap_or(message.header.message_type);
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);
    bytes
}
