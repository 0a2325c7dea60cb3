//! More idle connections than a Postgres would take, in a network namespace of their own.

use std::fs::{self, File};
use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::thread;

use nix::errno::Errno;
use nix::sched::{CloneFlags, setns};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use pgchaos_tests::{Cgroup, Namespace, Place, Process, Signal, host};

pub const PORT: u16 = 5432;
pub const CONNECTIONS_AN_AGENT: usize = 20;

pub struct Crowd {
    agents: Vec<Process>,
    server_ends: Vec<TcpStream>,
    pub cgroup: Cgroup,
    pub namespace: Namespace,
}

impl Crowd {
    pub fn connect(connections: usize) -> Self {
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
        setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
        let mut crowd = Self {
            agents: Vec::new(),
            server_ends: Vec::new(),
            cgroup: Cgroup::create(),
            namespace: Namespace::create(),
        };
        crowd.fill(connections);
        crowd
    }

    fn fill(&mut self, connections: usize) {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, PORT));
        let namespace = File::open(self.namespace.path()).unwrap();
        let listening = thread::spawn(move || {
            setns(namespace, CloneFlags::CLONE_NEWNET).unwrap();
            TcpListener::bind(address).unwrap()
        });
        let listener = listening.join().unwrap();
        let arguments = [address.to_string(), CONNECTIONS_AN_AGENT.to_string()];
        for _ in 0..connections / CONNECTIONS_AN_AGENT {
            let mut command = Command::new(host::built("test-agent"));
            command.arg("hold").args(&arguments);
            command.stdin(Stdio::piped()).stdout(Stdio::piped());
            command
                .in_cgroup(&self.cgroup)
                .in_namespace(&self.namespace);
            self.agents
                .push(Process::spawn(&mut command, Signal::SIGKILL));
            let accepted = listener.incoming().take(CONNECTIONS_AN_AGENT);
            self.server_ends.extend(accepted.map(Result::unwrap));
        }
    }

    /// Whether the kernel counts no TCP socket in the namespace.
    pub fn is_empty(&self) -> bool {
        let counts = format!("/proc/{}/net/sockstat", self.agents[0].pid());
        fs::read_to_string(counts)
            .unwrap()
            .contains("TCP: inuse 0 ")
    }

    /// The server's ends that were not reset, and the agents' ends that did not get `error`.
    pub fn survivors(mut self, error: Errno) -> usize {
        let is_open = |end: &&TcpStream| end.take_error().unwrap().is_none();
        let mut survivors = self.server_ends.iter().filter(is_open).count();
        let expected = (error as i32).to_string();
        for Process { child, .. } in &mut self.agents {
            drop(child.stdin.take());
            let mut errors = String::new();
            child
                .stdout
                .take()
                .unwrap()
                .read_to_string(&mut errors)
                .unwrap();
            child.wait().unwrap();
            let ended = errors.lines().filter(|&line| line == expected).count();
            survivors += CONNECTIONS_AN_AGENT - ended;
        }
        survivors
    }
}
