//! examples/chaos-toolkit under a real `chaos run`. Each host is a network namespace with a daemon
//! and an agent; a third has the server and Chaos Toolkit.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use pgchaos_tests::daemon::Daemon;
use pgchaos_tests::{
    Agent, Cgroup, Connection, Failure, Namespace, Pgchaos, Place, Postgres, PostgresOptions,
    Process, RESET, Signal, eventually, host,
};
use serde_json::Value;
use tempfile::TempDir;

use crate::{TLS, certify, in_checkout, python_tool};

struct Host {
    daemon: Daemon,
    token: String,
    agent: Agent,
    connection: Connection,
    server: SocketAddr,
    workers: Cgroup,
    pgchaos: Pgchaos,
    _namespace: Namespace,
}

impl Host {
    fn create(hub: &Namespace, postgres: &Postgres, subnet: u8) -> Self {
        let (namespace, workers) = (Namespace::create(), Cgroup::create());
        namespace.plug_into(hub, subnet);
        let (pgchaos, address) = (Pgchaos::create(), format!("10.0.{subnet}.2"));
        certify(&pgchaos, &address);
        let token = format!("the-token-of-host-{subnet}");
        let flags = format!(
            "--listen {address}:7450 {TLS} --allow cgroup:/{}",
            workers.name()
        );
        let mut invocation = Daemon::invocation(&pgchaos, &flags).env("PGCHAOS_TOKEN", &token);
        invocation.command.in_namespace(&namespace);
        let agent = Agent::start_in(&workers, &namespace);
        let server = postgres.address_on(&format!("10.0.{subnet}.1"));
        Self {
            daemon: Daemon::start_from(invocation),
            token,
            connection: agent.connect(server),
            agent,
            server,
            workers,
            pgchaos,
            _namespace: namespace,
        }
    }

    fn runs(&self) -> Vec<Value> {
        serde_json::from_value(self.daemon.api().get("runs")).unwrap()
    }

    #[track_caller]
    fn assert_rolled_back(&self) {
        let [run] = &self.runs()[..] else {
            panic!("{:?}", self.runs());
        };
        assert_eq!(run["state"], "finished");
        assert!(run["ended"].as_str() < run["expires"].as_str(), "{run}");
        self.agent.connect(self.server).assert_works();
        // The daemon holds no program itself: those go with a run's own process.
        eventually("only the daemon is left", || {
            self.pgchaos.processes().len() == 1
        });
        assert_eq!(self.pgchaos.files_in("runtime"), [""; 0].map(PathBuf::from));
    }
}

struct Fleet {
    hosts: [Host; 2],
    postgres: Postgres,
    hub: Namespace,
    folder: TempDir,
}

impl Fleet {
    fn create() -> Self {
        let hub = Namespace::create();
        let postgres = Postgres::start_with(&PostgresOptions {
            namespace: Some(&hub),
            ..Default::default()
        });
        Self {
            hosts: [1, 2].map(|subnet| Host::create(&hub, &postgres, subnet)),
            postgres,
            hub,
            folder: host::scratch_folder(),
        }
    }

    fn chaos_run(&self, workers: [&Cgroup; 2]) -> Process {
        let trusted = self.hosts.each_ref().map(|it| it.pgchaos.read("host.crt"));
        fs::write(self.folder.path().join("ca.crt"), trusted.concat()).unwrap();
        let mut chaos = Command::new(python_tool("chaos"));
        chaos
            .args(["--no-version-check", "run"])
            .arg(in_checkout("examples/chaos-toolkit/two-hosts.yaml"))
            .arg(format!("--var=postgres_port={}", self.postgres.port))
            .current_dir(&self.folder)
            .stderr(File::create(self.folder.path().join("stderr")).unwrap())
            .env("HOME", self.folder.path())
            .env("PYTHONPATH", in_checkout("clients/python/src"))
            .env("PYTHONDONTWRITEBYTECODE", "1")
            .env("PGCHAOS_ENABLED", "true")
            .env("PGCHAOS_CA_FILE", "ca.crt");
        for ((host, workers), name) in self.hosts.iter().zip(workers).zip(["a", "b"]) {
            let url = host.daemon.url.as_ref().unwrap();
            chaos.arg(format!("--var=host_{name}={url}"));
            chaos.arg(format!("--var=workers_{name}=/{}", workers.name()));
            chaos.env(format!("HOST_{}_TOKEN", name.to_uppercase()), &host.token);
        }
        Process::spawn(chaos.in_namespace(&self.hub), Signal::SIGKILL)
    }

    /// Returns while Chaos Toolkit waits for the agents to come back.
    fn fault_both(&self) -> Process {
        let [a, b] = &self.hosts;
        let chaos = self.chaos_run([&a.workers, &b.workers]);
        assert_eq!(a.connection.read(), RESET, "{}", self.read("stderr"));
        let told = b.connection.read();
        let is_shutdown =
            matches!(&told, Err(Failure::Server { sqlstate, .. }) if sqlstate == "57P01");
        assert!(is_shutdown, "{told:?}");
        for host in &self.hosts {
            eventually("the fault is armed", || {
                host.runs().iter().any(|run| run["state"] == "armed")
            });
        }
        chaos
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }
}

#[test]
fn chaos_run_faults_two_hosts_and_rolls_both_back() {
    let fleet = Fleet::create();
    let mut chaos = fleet.fault_both();
    for host in &fleet.hosts {
        host.agent.connect(host.server).assert_works();
    }
    assert!(chaos.wait().success(), "{}", fleet.read("stderr"));

    let journal = fleet.read("journal.json");
    let rolled_back = &serde_json::from_str::<Value>(&journal).unwrap()["rollbacks"][0]["output"];
    for (place, host) in fleet.hosts.iter().enumerate() {
        host.assert_rolled_back();
        assert_eq!(rolled_back[place]["id"], host.runs()[0]["id"]);
        assert!(!journal.contains(&host.token));
    }
}

#[test]
fn an_interrupted_chaos_run_rolls_both_hosts_back() {
    let fleet = Fleet::create();
    let mut chaos = fleet.fault_both();
    chaos.signal(Signal::SIGINT);
    assert!(!chaos.wait().success());
    fleet.hosts.iter().for_each(Host::assert_rolled_back);
}

#[test]
fn chaos_run_fails_when_one_host_refuses_and_rolls_the_other_back() {
    let fleet = Fleet::create();
    let [a, b] = &fleet.hosts;
    // Host B does not admit host A's workers.
    assert!(!fleet.chaos_run([&a.workers; 2]).wait().success());
    let said = fleet.read("stderr");
    assert!(
        said.contains("deviated") && said.contains("--allow"),
        "{said}"
    );
    assert_eq!(a.connection.read(), RESET);
    a.assert_rolled_back();
    b.connection.assert_works();
}
