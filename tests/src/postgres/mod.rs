//! A real Postgres server for one test.

mod cluster;

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;

use socket2::SockAddr;
use tempfile::TempDir;

use crate::client::{Client, Login};
use crate::{Connection, Failure, Namespace, Place, Process, Signal, eventually, host, patience};

/// The arguments of `openssl` that make a server's certificate and key.
pub(crate) const SELF_SIGNED: &str = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 \
    -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1 \
    -addext basicConstraints=CA:FALSE -keyout server.key -out server.crt";

#[derive(Default)]
pub struct PostgresOptions<'a> {
    /// The folder of `postgres` and `initdb`. By default, the system's.
    pub binaries: Option<PathBuf>,
    /// Accept TLS and nothing else, so that no driver falls back unnoticed.
    pub tls: bool,
    /// Listen on every address of this namespace, instead of the host's loopback.
    pub namespace: Option<&'a Namespace>,
}

pub struct Postgres {
    pub port: u16,
    // Declared before the folder, so that it ends before its files go.
    process: Process,
    command: Command,
    folder: TempDir,
}

impl Postgres {
    pub fn start() -> Self {
        Self::start_with(&PostgresOptions::default())
    }

    pub fn start_with_tls() -> Self {
        Self::start_with(&PostgresOptions {
            tls: true,
            ..Default::default()
        })
    }

    /// TLS 1.2 with this cipher suite, by OpenSSL's name for it.
    pub fn start_with_old_tls(cipher: &str) -> Self {
        let mut server = Self::start_with_tls();
        server.sql("alter system set ssl_max_protocol_version = 'TLSv1.2'");
        server.sql(&format!("alter system set ssl_ciphers = '{cipher}'"));
        server.restart();
        server
    }

    pub fn start_with(options: &PostgresOptions) -> Self {
        host::require_root();
        let binaries = options.binaries.clone();
        let binaries = binaries.unwrap_or_else(Self::system_binaries);
        let mut log = String::new();
        // Another process can take the port before the server binds it.
        for _ in 0..3 {
            let mut server = Self::launch(&binaries, options);
            eventually("Postgres starts", || {
                server.process.has_ended() || server.client().is_ok()
            });
            if !server.process.has_ended() {
                return server;
            }
            log = server.log();
        }
        panic!("Postgres did not start:\n{log}");
    }

    /// Debian keeps them off PATH, in a folder for each version.
    pub fn system_binaries() -> PathBuf {
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
        let debian = versions.map(|version| version.unwrap().path().join("bin/initdb"));
        let initdb = debian.filter(|initdb| initdb.exists()).max();
        let initdb = initdb.unwrap_or_else(|| host::program("initdb"));
        initdb.canonicalize().unwrap().parent().unwrap().into()
    }

    fn launch(binaries: &Path, options: &PostgresOptions) -> Self {
        let folder = cluster::create(binaries, options.tls);
        let port = Self::free_port();
        let mut command = Command::new(binaries.join("postgres"));
        command.current_dir(&folder).args(["-D", "data", "-k"]);
        command.arg(folder.path()).args(["-p", &port.to_string()]);
        command.stderr(File::create(folder.path().join("log")).unwrap());
        match options.namespace {
            Some(namespace) => command.args(["-h", "*"]).in_namespace(namespace),
            None => command.args(["-h", "127.0.0.1,::1"]),
        };
        Self {
            port,
            process: Process::spawn(command.unprivileged(), Signal::SIGQUIT),
            command,
            folder,
        }
    }

    /// A fast shutdown, as `systemctl stop` makes.
    pub fn stop(&mut self) {
        self.process.signal(Signal::SIGINT);
        self.process.wait();
    }

    pub fn restart(&mut self) {
        self.stop();
        self.start_again();
    }

    pub fn start_again(&mut self) {
        self.process = Process::spawn(&mut self.command, Signal::SIGQUIT);
        eventually("Postgres starts again", || self.client().is_ok());
    }

    /// A hot standby that streams from this server.
    pub fn start_standby(&self) -> Self {
        let rules = self.folder.path().join("data/pg_hba.conf");
        let allowed = fs::read_to_string(&rules).unwrap() + "host replication all all trust\n";
        fs::write(rules, allowed).unwrap();
        self.sql("select pg_reload_conf()");
        let mut standby = Self::start();
        standby.stop();
        fs::remove_dir_all(standby.folder.path().join("data")).unwrap();
        let mut copy = Command::new(Self::system_binaries().join("pg_basebackup"));
        copy.args([
            "-D",
            "data",
            "-R",
            "--no-sync",
            "-c",
            "fast",
            "-d",
            &self.dsn(),
        ]);
        crate::output_of(copy.current_dir(&standby.folder).unprivileged());
        standby.start_again();
        standby
    }

    pub fn free_port() -> u16 {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        listener.local_addr().unwrap().port()
    }

    pub fn address(&self) -> SocketAddr {
        self.address_on("127.0.0.1")
    }

    pub fn address_on(&self, ip: &str) -> SocketAddr {
        SocketAddr::new(ip.parse().unwrap(), self.port)
    }

    pub fn dsn(&self) -> String {
        format!("postgresql://postgres@{}/postgres", self.address())
    }

    /// What points a driver at this server.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let mut variables = vec![
            ("PGHOST", "127.0.0.1".into()),
            ("PGPORT", self.port.to_string()),
            ("PGUSER", "postgres".into()),
            ("PGDATABASE", "postgres".into()),
        ];
        let certificate = self.folder.path().join("data/server.crt");
        if certificate.exists() {
            variables.push(("PGSSLMODE", "require".into()));
            variables.push(("SERVER_CERTIFICATE", certificate.display().to_string()));
        } else {
            variables.push(("PGSSLMODE", "disable".into()));
        }
        variables
    }

    /// The folder of the Unix socket.
    pub fn socket_folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn socket(&self) -> PathBuf {
        self.socket_folder().join(format!(".s.PGSQL.{}", self.port))
    }

    pub fn socket_dsn(&self) -> String {
        let (folder, port) = (self.socket_folder().display(), self.port);
        format!("postgresql:///postgres?user=postgres&host={folder}&port={port}")
    }

    /// Waits until no client is left on the Unix socket but the one that asks.
    #[track_caller]
    pub fn wait_for_local_clients_to_end(&self) {
        eventually("the clients on the Unix socket have gone", || {
            self.count("pg_stat_activity where client_port = -1") == 1
        });
    }

    pub fn log(&self) -> String {
        let log = fs::read(self.folder.path().join("log")).unwrap();
        String::from_utf8_lossy(&log).into_owned()
    }

    /// Over the Unix socket, which crosses namespaces. The test's own process is never a target.
    pub fn client(&self) -> Result<Client, Failure> {
        Client::connect(
            &SockAddr::unix(self.socket())?,
            &Login::default(),
            patience(),
        )
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> Vec<Vec<String>> {
        self.client().unwrap().query(sql).expect(sql)
    }

    /// `source` is what follows FROM.
    #[track_caller]
    pub fn count(&self, source: &str) -> usize {
        let rows = self.sql(&format!("select count(*) from {source}"));
        rows[0][0].parse().unwrap()
    }

    /// The objects, settings, locks and standbys that a fault has put on the server.
    pub fn traces_of_faults(&self) -> Vec<String> {
        let sql = "select * from (
                select nspname::text from pg_namespace union all select tgname from pg_trigger
                union all select evtname from pg_event_trigger union all select stxname from pg_statistic_ext
                union all select slot_name from pg_replication_slots
                union all select application_name from pg_locks join pg_stat_activity using (pid)
                  where locktype = 'advisory') names (name) where name ~ '^pgchaos_|^pgchaos$'
            union all select name from pg_file_settings where name = 'default_transaction_read_only'
            union all select setconfig::text from pg_db_role_setting where setrole = 0
            union all select 'read-only' from pg_settings
              where name = 'default_transaction_read_only' and setting = 'on'";
        self.sql(sql).concat()
    }

    pub fn has_backend(&self, connection: &Connection) -> bool {
        let pid = connection.backend;
        self.count(&format!("pg_stat_activity where pid = {pid}")) == 1
    }

    #[track_caller]
    pub fn wait_for_end_of(&self, connection: &Connection) {
        eventually("the backend ends", || !self.has_backend(connection));
    }

    /// Waits until exactly so many clients are connected over TCP.
    #[track_caller]
    pub fn wait_for_clients(&self, count: usize) {
        eventually(&format!("{count} clients are connected"), || {
            self.count("pg_stat_activity where client_addr is not null") == count
        });
    }
}
