//! The test's side of `test-agent`.

use std::net::SocketAddr;
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::script::{Action, Channel, Request};
use crate::{
    A_WHILE, Answer, Cgroup, Failure, Namespace, Pipeline, Place, Postgres, Process, Signal, host,
    patience,
};

/// A process that does nothing until it is told to.
pub struct Agent {
    pub pid: u32,
    route: Route,
    /// None for a forked child, which ends with its parent.
    _process: Option<Process>,
}

impl Agent {
    pub fn start(cgroup: &Cgroup) -> Self {
        Self::named(&host::unique_name(), cgroup)
    }

    /// The kernel names a process after the file that it ran, hence the link.
    pub fn named(name: &str, cgroup: &Cgroup) -> Self {
        let folder = host::scratch_folder();
        let link = folder.path().join(name);
        symlink(host::built("test-agent"), &link).unwrap();
        Self::from_command(Command::new(link).in_cgroup(cgroup))
    }

    pub fn start_in(cgroup: &Cgroup, namespace: &Namespace) -> Self {
        let mut command = Command::new(host::built("test-agent"));
        Self::from_command(command.in_cgroup(cgroup).in_namespace(namespace))
    }

    /// For a command that runs `test-agent` and hands it stdin and stdout.
    pub fn from_command(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::spawn(command, Signal::SIGKILL);
        let route = Route {
            channel: Arc::new(Mutex::new(Channel::to(&mut process.child))),
            descent: Vec::new(),
        };
        Self::greet(route, Some(process))
    }

    pub fn fork(&self) -> Self {
        let mut route = self.route.clone();
        let child = self.route.ask(Request::Fork).unwrap();
        route.descent.push(child[0][0].parse().unwrap());
        Self::greet(route, None)
    }

    fn greet(route: Route, process: Option<Process>) -> Self {
        Self {
            pid: route.ask(Request::Hello).unwrap()[0][0].parse().unwrap(),
            route,
            _process: process,
        }
    }

    #[track_caller]
    pub fn connect(&self, server: SocketAddr) -> Connection {
        self.connect_within(server, patience()).expect("connecting")
    }

    pub fn connect_within(
        &self,
        server: SocketAddr,
        within: Duration,
    ) -> Result<Connection, Failure> {
        self.open(Request::Connect { server, within })
    }

    /// Through the server's Unix socket.
    pub fn connect_locally(&self, server: &Postgres) -> Result<Connection, Failure> {
        self.open(Request::ConnectLocally(server.socket()))
    }

    fn open(&self, request: Request) -> Result<Connection, Failure> {
        let row = self.route.ask(request)?.remove(0);
        Ok(Connection {
            route: self.route.clone(),
            number: row[0].parse().unwrap(),
            backend: row[1].parse().unwrap(),
            client: row[2].parse().unwrap(),
        })
    }

    /// Connects and queries, for a fault that may land on either.
    pub fn visit(&self, server: SocketAddr) -> Answer {
        self.connect_within(server, patience())?.query("select 1")
    }
}

/// The way to an agent, through its ancestors.
#[derive(Clone)]
struct Route {
    channel: Arc<Mutex<Channel>>,
    descent: Vec<usize>,
}

impl Route {
    fn ask(&self, request: Request) -> Answer {
        let wrap = |request, &child| Request::Child(child, Box::new(request));
        let request = self.descent.iter().rfold(request, wrap);
        self.channel.lock().unwrap().ask(&request)
    }
}

/// It stays open until its agent ends.
pub struct Connection {
    route: Route,
    number: usize,
    pub backend: i32,
    /// All zeros over a Unix socket.
    pub client: SocketAddr,
}

impl Connection {
    fn act(&self, action: Action) -> Answer {
        self.route.ask(Request::On(self.number, action))
    }

    pub fn query(&self, sql: &str) -> Answer {
        self.act(Action::Send(sql.into()))?;
        self.read()
    }

    #[track_caller]
    pub fn send(&self, sql: &str) {
        self.act(Action::Send(sql.into())).expect("sending");
    }

    #[track_caller]
    pub fn write(&self, bytes: &[u8]) {
        self.act(Action::Write(bytes.into())).expect("writing");
    }

    pub fn exchange(&self, pipeline: Pipeline) -> Answer {
        self.act(Action::Write(pipeline.bytes().into()))?;
        self.read()
    }

    pub fn cancel(&self) -> Answer {
        self.act(Action::Cancel)
    }

    /// The reply to what was sent. On an idle connection, the error that ends it.
    pub fn read(&self) -> Answer {
        self.act(Action::Read(patience()))
    }

    /// Gives a FATAL even if no end of file follows it.
    pub fn read_for_a_while(&self) -> Answer {
        self.act(Action::Read(A_WHILE))
    }

    pub fn abandon(&self) {
        self.act(Action::Abandon).unwrap();
    }

    pub fn set_user_timeout(&self, timeout: Duration) {
        self.act(Action::SetUserTimeout(timeout)).unwrap();
    }

    #[track_caller]
    pub fn assert_works(&self) {
        assert_eq!(self.query("select 42"), Ok(vec![vec!["42".to_owned()]]));
    }

    #[track_caller]
    pub fn assert_silent(&self) {
        assert_eq!(self.read_for_a_while(), Err(Failure::Silence));
    }
}

/// An agent that queries in a loop by itself. `test-agent work --help` lists the flags.
pub struct Worker;

impl Worker {
    pub fn start(cgroup: &Cgroup, server: SocketAddr, flags: &str) -> Process {
        let argv = Self::argv(flags);
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).in_cgroup(cgroup);
        command.env("PGHOST", server.ip().to_string());
        command.env("PGPORT", server.port().to_string());
        for login in ["PGUSER", "PGPASSWORD", "PGDATABASE"] {
            command.env_remove(login);
        }
        Process::spawn(command.stdout(Stdio::null()), Signal::SIGKILL)
    }

    /// The `command` line of a `[target]`, for pgchaos to start it.
    pub fn as_target(flags: &str) -> String {
        format!("command = {:?}", Self::argv(flags))
    }

    fn argv(flags: &str) -> Vec<String> {
        let program = host::built("test-agent").display().to_string();
        [vec![program, "work".into()], shlex::split(flags).unwrap()].concat()
    }
}
