//! The faults that failovers and proxies bring.

mod chains;
mod demote;
mod drivers;
mod explore;
mod failover;
mod http;
mod raised_errors;
mod reports;
mod timing;
mod triggers_on_the_server;

use pgchaos_tests::*;

const INSERT: &str = "insert into notes values (1)";

fn sqlstate<T>(outcome: Result<T, Failure>) -> String {
    match outcome {
        Err(Failure::Server { sqlstate, .. }) => sqlstate,
        other => format!("{:?}", other.map(drop)),
    }
}

#[track_caller]
fn inject_with_dsn(scene: &Scene, fault: &str) -> Run {
    scene.inject(&format!("{fault} --dsn {}", scene.postgres.dsn()))
}

/// A connection from outside the target.
struct Bystander {
    connection: Connection,
    _agent: (Agent, Cgroup),
}

impl Bystander {
    fn of(scene: &Scene) -> Self {
        let cgroup = Cgroup::create();
        let agent = Agent::start(&cgroup);
        let connection = agent.connect(scene.postgres.address());
        let _agent = (agent, cgroup);
        Self { connection, _agent }
    }
}
