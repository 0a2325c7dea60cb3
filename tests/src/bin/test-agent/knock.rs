//! The agent that makes the kernel's events as fast as it can: attempts that are all refused.

use std::net::{SocketAddr, TcpStream};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Knock {
    nobody: SocketAddr,
    count: usize,
}

impl Knock {
    pub fn run(&self) -> ExitCode {
        let got_in = (0..self.count).any(|_| TcpStream::connect(self.nobody).is_ok());
        u8::from(got_in).into()
    }
}
