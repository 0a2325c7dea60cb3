//! What an agent depends on besides Postgres, and an agent that calls it all.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{ChildStdout, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use crate::driver::source;
use crate::postgres::SELF_SIGNED;
use crate::{
    A_WHILE, Cgroup, Namespace, Place, Postgres, Process, Signal, eventually, host, output_of,
    patience,
};

/// An HTTP server that answers 200, on 127.0.0.1, 127.0.0.2 and ::1.
pub struct Provider {
    pub port: u16,
    scheme: &'static str,
    _process: Process,
    folder: TempDir,
}

impl Provider {
    pub fn start() -> Self {
        Self::launch("http", None)
    }

    pub fn start_in(namespace: &Namespace) -> Self {
        Self::launch("http", Some(namespace))
    }

    pub fn start_with_tls() -> Self {
        Self::launch("https", None)
    }

    pub fn start_with_tls_in(namespace: &Namespace) -> Self {
        Self::launch("https", Some(namespace))
    }

    fn launch(scheme: &'static str, namespace: Option<&Namespace>) -> Self {
        let folder = host::scratch_folder();
        let mut command = Command::new(host::program("python3"));
        command.args([&source("provider.py"), "log"]);
        namespace.map(|namespace| command.in_namespace(namespace));
        if scheme == "https" {
            let mut openssl = Command::new(host::program("openssl"));
            output_of(
                openssl
                    .args(SELF_SIGNED.split_whitespace())
                    .current_dir(&folder),
            );
            command.args(["server.crt", "server.key"]);
        }
        command
            .current_dir(&folder)
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut process = Process::spawn(&mut command, Signal::SIGKILL);
        let port = next_line(&mut BufReader::new(process.child.stdout.take().unwrap()));
        Self {
            port: port.parse().expect("the provider's port"),
            scheme,
            _process: process,
            folder,
        }
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self) -> String {
        self.url_on("127.0.0.1")
    }

    pub fn url_on(&self, host: &str) -> String {
        format!("{}://{host}:{}", self.scheme, self.port)
    }

    /// How many it has begun to serve.
    pub fn requests(&self) -> usize {
        let log = fs::read_to_string(self.folder.path().join("log"));
        log.unwrap_or_default().lines().count()
    }
}

pub struct Redis {
    pub port: u16,
    _process: Process,
}

impl Redis {
    pub fn start() -> Self {
        let port = Postgres::free_port();
        let mut command = Command::new(host::program("redis-server"));
        command.args([
            "--bind",
            "127.0.0.1",
            "--save",
            "",
            "--port",
            &port.to_string(),
        ]);
        command.current_dir("/").stdout(Stdio::null());
        let process = Process::spawn(command.unprivileged(), Signal::SIGKILL);
        eventually("Redis listens", || {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        Self {
            port,
            _process: process,
        }
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// How many of the callers' commands it has run.
    pub fn calls(&self) -> usize {
        output_of(&mut self.command("incrby calls 0"))
            .parse()
            .unwrap()
    }

    pub fn command(&self, words: &str) -> Command {
        let mut cli = Command::new(host::program("redis-cli"));
        cli.args(["-p", &self.port.to_string()])
            .args(words.split(' '));
        cli
    }
}

/// The test's side of `drivers/caller.py`, which says what the URLs and the outcomes are.
pub struct Caller {
    process: Process,
    outcomes: BufReader<ChildStdout>,
}

impl Caller {
    pub fn start(cgroup: &Cgroup) -> Self {
        let mut command = Self::command(cgroup, "");
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::spawn(&mut command, Signal::SIGKILL);
        let outcomes = BufReader::new(process.child.stdout.take().unwrap());
        Self { process, outcomes }
    }

    /// One that calls by itself, as `flags` say.
    pub fn start_loop(cgroup: &Cgroup, flags: &str) -> Process {
        Process::spawn(&mut Self::command(cgroup, flags), Signal::SIGKILL)
    }

    /// The words that start one, for pgchaos to run.
    pub fn argv(flags: &str) -> Vec<String> {
        let program = [
            host::program("python3").display().to_string(),
            source("caller.py"),
        ];
        [program.into(), shlex::split(flags).unwrap()].concat()
    }

    fn command(cgroup: &Cgroup, flags: &str) -> Command {
        let argv = Self::argv(flags);
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).in_cgroup(cgroup);
        command
    }

    pub fn call(&mut self, url: &str) -> String {
        self.post(url, 100)
    }

    pub fn post(&mut self, url: &str, body_bytes: usize) -> String {
        self.begin(url, body_bytes, patience());
        self.outcome()
    }

    #[track_caller]
    pub fn assert_silent(&mut self, url: &str) {
        self.begin(url, 100, A_WHILE);
        assert_eq!(self.outcome(), "TimeoutError");
    }

    pub fn begin(&mut self, url: &str, body_bytes: usize, timeout: Duration) {
        let calls = self.process.child.stdin.as_mut().unwrap();
        let line = format!("{url} {body_bytes} {}\n", timeout.as_secs_f64());
        calls.write_all(line.as_bytes()).unwrap();
    }

    /// Every call has a time limit of its own, so this needs none.
    pub fn outcome(&mut self) -> String {
        next_line(&mut self.outcomes)
    }
}

fn next_line(reader: &mut impl BufRead) -> String {
    let mut line = String::new();
    reader.read_line(&mut line).unwrap();
    line.trim().to_owned()
}
