//! Receives a server's answers to keepalives, which no socket of the agent's is left to receive.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, UdpSocket};

use chaos_ebpf::{ACK, FORGED_MARK, RST};
use libc::{BPF_ABS, BPF_B, BPF_H, BPF_IMM, BPF_IND, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K};
use libc::{BPF_LD, BPF_LDX, BPF_MSH, BPF_RET, BPF_W};
use nix::sys::socket::{setsockopt, sockopt::RcvBufForce};
use socket2::{Domain, Protocol, SockFilter, Socket, Type};

use crate::target::Namespace;

/// The longest IPv4 header, and a TCP header without its options.
const HEADERS: usize = 80;
/// The server's other connections send bare ACKs too.
const BUFFER_BYTES: usize = 4 << 20;
const FLAGS_AT: usize = 13;

/// A raw socket, which gets a copy of each segment after any NAT has translated it back.
pub struct Answers {
    /// Only for its `recv_from`.
    socket: UdpSocket,
    server: SocketAddr,
}

pub struct Answer {
    pub client_port: u16,
    pub is_reset: bool,
}

impl Answers {
    pub fn open(namespace: &Namespace, server: SocketAddr) -> io::Result<Self> {
        let domain = Domain::for_address(server);
        let socket = namespace.enter(|| Socket::new(domain, Type::RAW, Some(Protocol::TCP)))?;
        socket.attach_filter(&filter(server))?;
        socket.set_nonblocking(true)?;
        let _else_more_tries = setsockopt(&socket, RcvBufForce, &BUFFER_BYTES);
        let answers = Self {
            socket: socket.into(),
            server,
        };
        // These came before the filter.
        while answers.socket.recv(&mut [0]).is_ok() {}
        Ok(answers)
    }

    /// Those that have come, up to what the buffer can have held.
    pub fn take(&self) -> io::Result<Vec<Answer>> {
        const SMALLEST_CHARGE: usize = 256;
        let (mut answers, mut packet) = (Vec::new(), [0; HEADERS]);
        for _ in 0..2 * BUFFER_BYTES / SMALLEST_CHARGE {
            let (length, from) = match self.socket.recv_from(&mut packet) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                received => received?,
            };
            // Only an IPv4 socket is given the IP header.
            let start = usize::from(from.is_ipv4()) * usize::from(packet[0] & 0xf) * 4;
            if from.ip() == self.server.ip() && start + FLAGS_AT < length {
                let tcp = &packet[start..];
                answers.push(Answer {
                    client_port: u16::from_be_bytes([tcp[2], tcp[3]]),
                    is_reset: tcp[FLAGS_AT] & RST != 0,
                });
            }
        }
        Ok(answers)
    }
}

/// Passes resets and bare ACKs from the server's port, unless a pgchaos forged them.
fn filter(server: SocketAddr) -> [SockFilter; 10] {
    let jump = |test: u32, value, if_true, if_false| {
        SockFilter::new((BPF_JMP | test | BPF_K) as u16, if_true, if_false, value)
    };
    let step = |code: u32, value| SockFilter::new(code as u16, 0, 0, value);
    let mark = (libc::SKF_AD_OFF + libc::SKF_AD_MARK).cast_unsigned();
    let find_tcp = match server {
        SocketAddr::V4(_) => step(BPF_LDX | BPF_B | BPF_MSH, 0),
        SocketAddr::V6(_) => step(BPF_LDX | BPF_W | BPF_IMM, 0),
    };
    [
        step(BPF_LD | BPF_W | BPF_ABS, mark),
        jump(BPF_JEQ, FORGED_MARK, 7, 0),
        find_tcp,
        step(BPF_LD | BPF_H | BPF_IND, 0),
        jump(BPF_JEQ, server.port().into(), 0, 4),
        step(BPF_LD | BPF_B | BPF_IND, FLAGS_AT as u32),
        jump(BPF_JSET, RST.into(), 1, 0),
        jump(BPF_JEQ, ACK.into(), 0, 1),
        step(BPF_RET | BPF_K, HEADERS as u32),
        step(BPF_RET | BPF_K, 0),
    ]
}
