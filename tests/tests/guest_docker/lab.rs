//! The Compose project `lab`: Postgres with TLS, two workers and a bystander on a bridge network.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use pgchaos_tests::client::{Client, Login};
use pgchaos_tests::*;

use crate::engine::{self, docker, docker_command};

const FOLDER: &str = "/run/lab";
pub const WORKERS: [&str; 2] = ["lab-worker-1", "lab-worker-2"];
pub const BYSTANDER: &str = "lab-bystander-1";

/// The server, as the other containers reach it.
pub const DB: SocketAddr = address([172, 30, 0, 200], 5432);
/// Its published port on the host's loopback, and on the host's end of the bridge.
pub const PUBLISHED: SocketAddr = address([127, 0, 0, 1], 5434);
pub const PUBLISHED_ON_BRIDGE: SocketAddr = address([172, 30, 0, 1], 5434);
pub const DSN: &str = "postgresql://postgres@127.0.0.1:5434/postgres";

const fn address([a, b, c, d]: [u8; 4], port: u16) -> SocketAddr {
    SocketAddr::new(
        std::net::IpAddr::V4(std::net::Ipv4Addr::new(a, b, c, d)),
        port,
    )
}

pub struct Lab {
    pub pgchaos: Pgchaos,
}

impl Lab {
    /// With the table `notes (n int)`, empty. The first test starts the engine and the project,
    /// which run until the guest is powered off.
    pub fn enter() -> Self {
        host::require_guest();
        if !Path::new(FOLDER).exists() {
            std::fs::create_dir(FOLDER).unwrap();
            std::fs::write(format!("{FOLDER}/compose.yaml"), include_str!("lab.yaml")).unwrap();
            std::fs::copy(host::built("test-agent"), format!("{FOLDER}/agent")).unwrap();
            engine::start_with_postgres_image();
            up("");
        }
        // A process's priority counts only within its cgroup.
        let weight = [
            "set-property",
            "--runtime",
            "xtask-job.service",
            "CPUWeight=10000",
        ];
        output_of(Command::new("systemctl").args(weight));
        sql("drop table if exists notes; create table notes (n int)");
        Self {
            pgchaos: Pgchaos::create(),
        }
    }

    /// Restarts the engine, unless it runs with these flags already.
    pub fn give_engine(&self, flags: &[&str]) {
        if !engine::has_flags(flags) {
            engine::stop();
            engine::start(flags);
            up("");
        }
    }

    /// Returns once the fault is armed.
    #[track_caller]
    pub fn inject(&self, fault_and_target: &str) -> Run {
        let line = format!("inject {fault_and_target} --seed 7 --json");
        with_priority(self.pgchaos.call(&line).start().armed())
    }

    /// Runs these faults, each an inline table's inside, on the target until it is interrupted.
    #[track_caller]
    pub fn run(&self, flags: &str, faults: &[impl AsRef<str>]) -> Run {
        let faults = Vec::from_iter(faults.iter().map(AsRef::as_ref)).join(" }, { ");
        let text = format!("name = 'test'\nduration = '30m'\nfault = [{{ {faults} }}]");
        self.pgchaos.write("test.toml", &text);
        let line = format!("run test.toml {flags} --seed 7 --json --out out");
        with_priority(self.pgchaos.call(&line).start().armed())
    }
}

/// Under emulation on a busy host, a container's start can keep the run's loop from the processor
/// for longer than its lease.
fn with_priority(run: Run) -> Run {
    let pid = run.pid().to_string();
    // A run with one sweep may have ended already.
    let _ = Command::new("renice").args(["-20", "-p", &pid]).output();
    run
}

#[track_caller]
pub fn compose(line: &str) -> String {
    docker(&format!("compose --project-directory {FOLDER} {line}"))
}

/// Returns once the server answers.
#[track_caller]
pub fn up(flags: &str) {
    compose(&format!("up --detach --pull never {flags}"));
    eventually("Postgres answers", || {
        std::thread::sleep(A_WHILE);
        Client::connect(&DB.into(), &Login::default(), Duration::from_secs(20)).is_ok()
    });
}

/// From the host, which is never a test's target.
#[track_caller]
pub fn sql(text: &str) -> Vec<String> {
    let mut client = Client::connect(&DB.into(), &Login::default(), patience()).unwrap();
    client.send(text).unwrap();
    client.read(patience()).unwrap().concat()
}

pub fn wait_for_end_of(connection: &Connection) {
    let backend = connection.backend;
    none_left("backends", || {
        sql(&format!(
            "select pid from pg_stat_activity where pid = {backend}"
        ))
    });
}

pub fn agent_in(container: &str) -> Agent {
    Agent::from_command(&mut docker_command(&format!(
        "exec --interactive {container} /agent"
    )))
}

/// It finds the server by Compose's name for it, and insists on TLS.
pub fn psql_in(container: &str) -> Command {
    docker_command(&format!(
        "exec --interactive {container} psql -X 'host=db user=postgres sslmode=require'"
    ))
}
