//! Who listens on a TCP port, in pgchaos's own network namespace.

use std::io;

use super::{Namespace, Process, SocketTable};

/// The processes that hold a listening socket and may be hit, the oldest first.
pub fn listeners_on(port: u16) -> io::Result<Vec<Process>> {
    let own = Namespace::of_process(std::process::id())?;
    let sockets = SocketTable::open(&own)?.listening_on(port)?;
    if sockets.is_empty() {
        return Ok(Vec::new());
    }
    let is_listening = |inode| sockets.iter().any(|socket| socket.inode == inode);
    let mut holders = Process::all();
    holders.retain(|process| {
        Process::socket_inodes(process.pid).any(is_listening) && !process.is_protected()
    });
    holders.sort_by_key(Process::start_order);
    Ok(holders)
}
