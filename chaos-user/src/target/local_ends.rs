//! Whether a connection is the only one with its local address. Linux lets two share an address and
//! a port if their peers differ, and a server that is shown only that address cannot tell them apart.

use std::collections::HashMap;
use std::net::SocketAddr;

use super::Namespace;

/// Each network namespace's TCP sockets, as pairs of local and remote address. Read once, when needed.
#[derive(Default)]
pub struct LocalEnds(HashMap<u64, Vec<[SocketAddr; 2]>>);

impl LocalEnds {
    /// `holder` is a process in the connection's namespace. False whenever that is not certain.
    pub fn is_alone(&mut self, holder: u32, client: SocketAddr, server: SocketAddr) -> bool {
        let Ok(namespace) = Namespace::of_process(holder) else {
            return false;
        };
        let sockets = self.0.entry(namespace.inode());
        let sockets = sockets.or_insert_with(|| sockets_beside(holder).unwrap_or_default());
        let alike = sockets.iter().filter(|[local, _]| *local == client);
        // Every namespace and every host has a loopback address of its own.
        !client.ip().is_loopback() && alike.eq([&[client, server]])
    }
}

fn sockets_beside(pid: u32) -> Option<Vec<[SocketAddr; 2]>> {
    let process = procfs::process::Process::new(pid.cast_signed()).ok()?;
    // A kernel without IPv6 has no such table.
    let all = [process.tcp().ok()?, process.tcp6().unwrap_or_default()];
    let canonical = |it: SocketAddr| SocketAddr::new(it.ip().to_canonical(), it.port());
    let open = all.into_iter().flatten().filter(|it| it.inode != 0);
    let mut ends =
        Vec::from_iter(open.map(|it| [it.local_address, it.remote_address].map(canonical)));
    // A table that changes while it is read may list a socket twice.
    ends.sort();
    ends.dedup();
    Some(ends)
}

#[test]
fn an_address_that_two_connections_share_is_neithers() {
    let address = |text: &str| text.parse::<SocketAddr>().unwrap();
    let [pooler, server] = ["10.0.0.9:6432", "10.0.0.9:5432"].map(address);
    let [own, shared, loopback] = ["10.0.0.1:1", "10.0.0.1:2", "127.0.0.1:3"].map(address);
    let sockets = vec![
        [own, pooler],
        [shared, pooler],
        [shared, server],
        [loopback, pooler],
    ];
    let pid = std::process::id();
    let namespace = Namespace::of_process(pid).unwrap().inode();
    let mut ends = LocalEnds(HashMap::from([(namespace, sockets)]));
    let alone = [own, shared, loopback].map(|client| ends.is_alone(pid, client, pooler));
    assert_eq!(alone, [true, false, false]);
    assert!(!ends.is_alone(pid, own, server));
}
