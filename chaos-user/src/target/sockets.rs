//! The kernel's table of TCP sockets, through sock_diag(7).

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use netlink_packet_core::{NLM_F_ACK, NLM_F_DUMP, NetlinkMessage, NetlinkPayload, Nla as _};
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::constants::{AF_INET, AF_INET6, IPPROTO_TCP, SOCK_DESTROY};
use netlink_packet_sock_diag::inet::nlas::Nla;
use netlink_packet_sock_diag::inet::{
    ExtensionFlags, InetRequest, InetResponse, SocketId, StateFlags,
};

use super::{Namespace, Process, Route, in_parts, netlink};

const INET_DIAG_CGROUP_ID: u16 = 21;

/// One namespace's sockets.
pub struct SocketTable {
    netlink: netlink_sys::Socket,
    buffer: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct OpenSocket {
    pub cookie: u64,
    pub inode: u64,
    pub client: SocketAddr,
    pub server: SocketAddr,
    pub interface: u32,
    pub state: u32,
    /// The cgroup that it was born in, whose programs see its packets.
    pub cgroup: Option<u64>,
    pub since_sent: Duration,
    pub since_received: Duration,
    pub data_segments_sent: u32,
    /// The bytes in its send queue.
    pub unacknowledged: u32,
}

impl OpenSocket {
    pub fn route(&self) -> Route {
        Route {
            client: self.client,
            server: self.server,
            interface: self.interface,
        }
    }
}

impl SocketTable {
    pub fn open(namespace: &Namespace) -> io::Result<Self> {
        let netlink = netlink::connect(namespace, netlink_sys::protocols::NETLINK_SOCK_DIAG)?;
        let buffer = Vec::with_capacity(1 << 15);
        Ok(Self { netlink, buffer })
    }

    /// The first query can wait for the kernel to run modprobe, which must not happen under the lease.
    /// Any failure shows again at a query that matters.
    pub fn load_kernel_modules() {
        let nowhere = SocketAddr::from(([127, 0, 0, 1], 0));
        let route = Route {
            client: nowhere,
            server: nowhere,
            interface: 0,
        };
        let own = Namespace::open("/proc/self/ns/net".as_ref());
        let _ = own.and_then(|own| Self::open(&own)?.receiver_for(route));
    }

    /// The sockets that are connected to `port`, or on their way to or from that.
    pub fn connected_to(&mut self, port: u16) -> io::Result<Vec<OpenSocket>> {
        let over =
            StateFlags::LISTEN | StateFlags::TIME_WAIT | StateFlags::CLOSE | StateFlags::SYN_RECV;
        self.list(!over, (0, port))
    }

    pub fn listening_on(&mut self, port: u16) -> io::Result<Vec<OpenSocket>> {
        self.list(StateFlags::LISTEN, (port, 0))
    }

    /// `ports` are the local and the remote one, or 0 for any.
    fn list(&mut self, states: StateFlags, ports: (u16, u16)) -> io::Result<Vec<OpenSocket>> {
        let mut found = Vec::new();
        for (family, mut socket_id) in [
            (AF_INET, SocketId::new_v4()),
            (AF_INET6, SocketId::new_v6()),
        ] {
            (socket_id.source_port, socket_id.destination_port) = ports;
            let request = InetRequest {
                family,
                protocol: IPPROTO_TCP,
                extensions: ExtensionFlags::INFO,
                states: StateFlags::from_bits_retain(states.bits()),
                socket_id,
            };
            match self.ask(request, None, NLM_F_DUMP) {
                Ok(sockets) => found.extend(sockets),
                // The kernel has no IPv6.
                Err(error) if family == AF_INET6 && error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(found)
    }

    pub fn connected_to_any(&mut self, ports: &[u16]) -> io::Result<Vec<OpenSocket>> {
        let each: io::Result<Vec<_>> = ports.iter().map(|&port| self.connected_to(port)).collect();
        Ok(each?.concat())
    }

    /// The socket's TCP state, or `None` once it is closed.
    pub fn state(&mut self, cookie: u64, route: Route) -> io::Result<Option<u32>> {
        match self.ask(exactly(cookie, route), None, 0) {
            Err(it) if matches!(it.raw_os_error(), Some(libc::ENOENT | libc::ESTALE)) => Ok(None),
            sockets => Ok(sockets?.first().map(|socket| socket.state)),
        }
    }

    /// The socket that a segment from the server would reach: a connection's, or a listener.
    pub fn receiver_for(&mut self, route: Route) -> io::Result<Option<OpenSocket>> {
        const ANY_COOKIE: u64 = u64::MAX;
        match self.ask(exactly(ANY_COOKIE, route), None, 0) {
            Err(error) if error.raw_os_error() == Some(libc::ENOENT) => Ok(None),
            sockets => Ok(sockets?.pop()),
        }
    }

    /// As `ss -K` does. The socket's owner gets ECONNABORTED.
    pub fn destroy(&mut self, cookie: u64, route: Route) -> io::Result<()> {
        self.ask(exactly(cookie, route), Some(SOCK_DESTROY), NLM_F_ACK)
            .map(drop)
    }

    fn ask(
        &mut self,
        request: InetRequest,
        kind: Option<u16>,
        flags: u16,
    ) -> io::Result<Vec<OpenSocket>> {
        let mut sockets = Vec::new();
        self.exchange(
            SockDiagMessage::InetRequest(request),
            kind,
            flags,
            |reply| {
                if let SockDiagMessage::InetResponse(response) = reply {
                    sockets.push(OpenSocket::from(*response));
                }
            },
        )?;
        Ok(sockets)
    }

    pub(super) fn exchange(
        &mut self,
        request: SockDiagMessage,
        kind: Option<u16>,
        flags: u16,
        mut take: impl FnMut(SockDiagMessage),
    ) -> io::Result<()> {
        (self.netlink).send(&netlink::request(request, kind, flags), 0)?;
        loop {
            self.buffer.clear();
            self.netlink.recv(&mut self.buffer, 0)?;
            let mut rest = self.buffer.as_slice();
            while !rest.is_empty() {
                let reply = NetlinkMessage::deserialize(rest).map_err(io::Error::other)?;
                let length = (reply.header.length as usize).next_multiple_of(4);
                rest = rest.get(length..).unwrap_or(&[]);
                match reply.payload {
                    NetlinkPayload::InnerMessage(message) => take(message),
                    NetlinkPayload::Error(error) if error.code.is_some() => Err(error.to_io())?,
                    _ => return Ok(()),
                }
            }
            if flags & NLM_F_DUMP == 0 {
                return Ok(());
            }
        }
    }
}

fn exactly(cookie: u64, route: Route) -> InetRequest {
    let (client, server) = (route.client, route.server);
    InetRequest {
        family: if client.is_ipv4() { AF_INET } else { AF_INET6 },
        protocol: IPPROTO_TCP,
        extensions: ExtensionFlags::empty(),
        states: StateFlags::all(),
        socket_id: SocketId {
            source_port: client.port(),
            destination_port: server.port(),
            source_address: client.ip(),
            destination_address: server.ip(),
            interface_id: route.interface,
            cookie: cookie.to_le_bytes(),
        },
    }
}

impl From<InetResponse> for OpenSocket {
    fn from(response: InetResponse) -> Self {
        let id = response.header.socket_id;
        let mut socket = Self {
            cookie: u64::from_le_bytes(id.cookie),
            inode: response.header.inode.into(),
            client: (id.source_address.to_canonical(), id.source_port).into(),
            server: (id.destination_address.to_canonical(), id.destination_port).into(),
            interface: id.interface_id,
            state: response.header.state.into(),
            cgroup: None,
            since_sent: Duration::MAX,
            since_received: Duration::MAX,
            data_segments_sent: 0,
            unacknowledged: response.header.send_queue,
        };
        for attribute in response.nlas {
            match attribute {
                Nla::TcpInfo(info) => {
                    let field =
                        |at: usize| Some(u32::from_ne_bytes(*info.get(at..)?.first_chunk()?));
                    let duration = |milliseconds: u32| Duration::from_millis(milliseconds.into());
                    // `tcpi_data_segs_out`.
                    socket.data_segments_sent = field(156).unwrap_or(0);
                    // `tcpi_last_data_sent` and `tcpi_last_data_recv`.
                    socket.since_sent = field(44).map_or(Duration::MAX, duration);
                    socket.since_received = field(52).map_or(Duration::MAX, duration);
                }
                Nla::Other(it) if it.kind() == INET_DIAG_CGROUP_ID && it.value_len() == 8 => {
                    let mut id = [0; 8];
                    it.emit_value(&mut id);
                    socket.cgroup = Some(u64::from_ne_bytes(id));
                }
                _ => {}
            }
        }
        socket
    }
}

/// A socket, after the PID of the process that holds it.
type Held = (u32, OpenSocket);

/// The sockets to these ports that these processes hold, by namespace. A socket that several share
/// goes to the first.
pub fn sockets_of(pids: &[u32], ports: &[u16]) -> io::Result<Vec<(Namespace, Vec<Held>)>> {
    let mut holders = HashMap::new();
    let mut namespaces = BTreeMap::new();
    let inodes_of = |&pid: &u32| (pid, Vec::from_iter(Process::socket_inodes(pid)));
    let parts = in_parts(pids, |pids| Vec::from_iter(pids.iter().map(inodes_of)));
    for (pid, inodes) in parts.into_iter().flatten() {
        let has_sockets = !inodes.is_empty();
        for (place, inode) in inodes.into_iter().enumerate() {
            holders.entry(inode).or_insert((pid, place));
        }
        if has_sockets && let Ok(namespace) = Namespace::of_process(pid) {
            namespaces.insert(namespace.inode(), namespace);
        }
    }
    let mut found = Vec::new();
    for namespace in namespaces.into_values() {
        let sockets = SocketTable::open(&namespace)?.connected_to_any(ports)?;
        let with_holder = |socket: OpenSocket| Some((holders.get(&socket.inode)?.0, socket));
        let mut held = Vec::from_iter(sockets.into_iter().filter_map(with_holder));
        // A seed needs an order that repeats. Inodes and cookies come in batches for each CPU.
        held.sort_by_cached_key(|(_, socket)| holders[&socket.inode]);
        found.push((namespace, held));
    }
    Ok(found)
}
