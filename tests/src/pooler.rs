//! PgBouncer in transaction mode, in front of a test's server.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use tempfile::TempDir;

use crate::{Cgroup, Place, Postgres, Process, Signal, eventually, host};

pub struct PgBouncer {
    pub address: SocketAddr,
    _process: Process,
    pub cgroup: Cgroup,
    /// It has the Unix socket.
    pub folder: TempDir,
}

impl PgBouncer {
    pub fn start(server: &Postgres) -> Self {
        let (folder, cgroup) = (host::scratch_folder(), Cgroup::create());
        let address = SocketAddr::new(server.address().ip(), Postgres::free_port());
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=postgres\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\nunix_socket_dir = {}\n\
             auth_type = any\npool_mode = transaction\n",
            server.port,
            address.port(),
            folder.path().display()
        );
        fs::write(folder.path().join("pgbouncer.ini"), settings).unwrap();
        let user = host::unprivileged_user();
        nix::unistd::chown(folder.path(), Some(user.uid), Some(user.gid)).unwrap();
        let mut command = Command::new(host::program("pgbouncer"));
        command
            .args(["--quiet", "pgbouncer.ini"])
            .current_dir(&folder);
        let process = Process::spawn(command.in_cgroup(&cgroup).unprivileged(), Signal::SIGKILL);
        eventually("PgBouncer listens", || {
            let socket = folder.path().join(format!(".s.PGSQL.{}", address.port()));
            TcpStream::connect(address).is_ok() && socket.exists()
        });
        Self {
            address,
            _process: process,
            cgroup,
            folder,
        }
    }
}
