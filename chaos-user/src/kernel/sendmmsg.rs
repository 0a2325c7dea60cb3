//! Sends several packets in one system call. A SIGKILL may still come between them.

use std::io;
use std::os::fd::AsRawFd;

use socket2::{SockAddr, Socket};

pub struct Datagram {
    pub bytes: Vec<u8>,
    pub to: SockAddr,
    pub mark: u32,
}

/// One control message, padded as `CMSG_SPACE` would.
#[repr(C)]
struct Mark {
    header: libc::cmsghdr,
    mark: u32,
}

/// nix's `sendmmsg` gives every packet the same control messages.
pub fn send(socket: &Socket, datagrams: &[Datagram]) -> io::Result<()> {
    let mut parts: Vec<_> = datagrams.iter().map(parts_of).collect();
    let header = |(datagram, (bytes, mark)): (&Datagram, &mut (libc::iovec, Mark))| {
        // SAFETY: all zeros are a valid header.
        let mut message: libc::mmsghdr = unsafe { std::mem::zeroed() };
        let header = &mut message.msg_hdr;
        header.msg_name = datagram.to.as_ptr().cast_mut().cast();
        header.msg_namelen = datagram.to.len();
        (header.msg_iov, header.msg_iovlen) = (bytes, 1);
        header.msg_control = std::ptr::from_mut(mark).cast();
        header.msg_controllen = size_of::<Mark>() as _;
        message
    };
    let mut messages: Vec<_> = datagrams.iter().zip(&mut parts).map(header).collect();
    let mut unsent = &mut messages[..];
    // Only a call whose first packet fails tells why.
    while !unsent.is_empty() {
        let (first, count) = (unsent.as_mut_ptr(), unsent.len() as u32);
        // SAFETY: the headers point into `datagrams` and `parts`, which outlive the call.
        let sent =
            unsafe { libc::sendmmsg(socket.as_raw_fd(), first, count, libc::MSG_DONTWAIT as _) };
        unsent = &mut unsent[nix::Error::result(sent)? as usize..];
    }
    Ok(())
}

fn parts_of(datagram: &Datagram) -> (libc::iovec, Mark) {
    // SAFETY: all zeros are a valid header.
    let mut header: libc::cmsghdr = unsafe { std::mem::zeroed() };
    header.cmsg_len = (size_of::<libc::cmsghdr>() + size_of::<u32>()) as _;
    (header.cmsg_level, header.cmsg_type) = (libc::SOL_SOCKET, libc::SO_MARK);
    let bytes = libc::iovec {
        iov_base: datagram.bytes.as_ptr().cast_mut().cast(),
        iov_len: datagram.bytes.len(),
    };
    let mark = datagram.mark;
    (bytes, Mark { header, mark })
}
