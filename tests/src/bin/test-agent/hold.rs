//! The agent of the benchmarks of scale: many connections that say nothing.

use std::io::{self, Read};
use std::net::{SocketAddr, TcpStream};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Hold {
    server: SocketAddr,
    count: usize,
}

impl Hold {
    pub fn run(&self) -> ExitCode {
        let connect = |_| TcpStream::connect(self.server).unwrap();
        let connections: Vec<_> = (0..self.count).map(connect).collect();
        io::stdin().read_to_end(&mut Vec::new()).unwrap();
        for connection in connections {
            let error = connection.take_error().unwrap();
            println!("{}", error.and_then(|it| it.raw_os_error()).unwrap_or(0));
        }
        ExitCode::SUCCESS
    }
}
