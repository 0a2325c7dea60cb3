//! Ends a connection through a copy of its backend's socket.

use std::fs::File;
use std::io;
use std::net::Shutdown;
use std::os::unix::fs::FileExt;

use nix::sys::socket::{MsgFlags, recv, setsockopt, sockopt};
use socket2::Socket;
use std::os::fd::AsRawFd;

use crate::history::port_of_socket;
use crate::target::Process;

pub struct BackendSocket {
    backend: u32,
    socket: Socket,
}

impl BackendSocket {
    /// `None` once the backend has ended.
    pub fn of(backend: &Process) -> io::Result<Option<Self>> {
        for socket in Process::copy_sockets(backend.pid) {
            let socket = socket?;
            let address = socket.local_addr()?;
            let path = address
                .as_pathname()
                .map(|it| it.as_os_str().as_encoded_bytes());
            let name = path.or(address.as_abstract_namespace()).unwrap_or_default();
            if port_of_socket(&String::from_utf8_lossy(name)).is_some() {
                // Asked last, since a copy from a later process with this PID would be a bystander's.
                let backend = backend.refreshed()?.map(|it| it.pid);
                return Ok(backend.map(|backend| Self { backend, socket }));
            }
        }
        Ok(None)
    }

    /// Sends the first bytes of a write that the backend has been kept from making.
    pub fn send_from_memory(&self, address: u64, len: usize) -> io::Result<()> {
        let mut bytes = vec![0; len];
        File::open(format!("/proc/{}/mem", self.backend))?.read_exact_at(&mut bytes, address)?;
        // A slow reader leaves the socket full, and the run's loop cannot wait.
        let room = self.socket.send_buffer_size()? + 2 * len;
        setsockopt(&self.socket, sockopt::SndBufForce, &room)?;
        let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
        match self.socket.send_with_flags(&bytes, flags)? == len {
            true => Ok(()),
            false => Err(io::ErrorKind::WriteZero.into()),
        }
    }

    /// The agent reads what it was sent and then end of file, and its writes fail. What the backend
    /// has yet to read is discarded, so that it cannot run once the rules are gone.
    pub fn shut_down(self) -> io::Result<()> {
        self.socket.shutdown(Shutdown::Both)?;
        let (descriptor, unread) = (self.socket.as_raw_fd(), &mut [0; 1 << 14]);
        while recv(descriptor, unread, MsgFlags::MSG_DONTWAIT).is_ok_and(|len| len != 0) {}
        Ok(())
    }
}
