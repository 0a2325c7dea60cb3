//! What most tests begin with: a server, an agent in a cgroup, and pgchaos to aim at them.

use crate::{Agent, Cgroup, Connection, Pgchaos, Postgres, Run};

pub struct Scene {
    pub agent: Agent,
    pub cgroup: Cgroup,
    /// It has the tables `notes (n int)` and `warmups (n int)`.
    pub postgres: Postgres,
    pub pgchaos: Pgchaos,
}

impl Scene {
    pub fn create() -> Self {
        Self::around(Postgres::start())
    }

    pub fn around(postgres: Postgres) -> Self {
        postgres.sql("create table notes (n int); create table warmups (n int)");
        let cgroup = Cgroup::create();
        Self {
            agent: Agent::start(&cgroup),
            cgroup,
            postgres,
            pgchaos: Pgchaos::create(),
        }
    }

    #[track_caller]
    pub fn connect(&self) -> Connection {
        self.agent.connect(self.postgres.address())
    }

    /// Through the Unix socket.
    #[track_caller]
    pub fn connect_locally(&self) -> Connection {
        self.agent
            .connect_locally(&self.postgres)
            .expect("connecting")
    }

    /// Aims a fault at the cgroup, and returns once it is armed.
    #[track_caller]
    pub fn inject(&self, fault: &str) -> Run {
        self.inject_at(&format!("--cgroup {}", self.cgroup), fault)
    }

    #[track_caller]
    pub fn inject_at(&self, target: &str, fault: &str) -> Run {
        let port = self.postgres.port;
        let seed = if fault.contains("--seed") {
            ""
        } else {
            "--seed 7"
        };
        let line = format!("inject {fault} {target} --port {port} {seed} --json");
        self.pgchaos.call(&line).start().armed()
    }

    /// Runs an experiment on the cgroup and the server, and returns once it is armed.
    #[track_caller]
    pub fn run(&self, experiment: &str) -> Run {
        self.start(experiment).armed()
    }

    /// As [`Self::run`], without the wait.
    pub fn start(&self, experiment: &str) -> Run {
        let (dsn, cgroup) = (self.postgres.dsn(), &self.cgroup);
        let aim = format!("postgres.dsn = '{dsn}'\ntarget.cgroup = '{cgroup}'");
        self.pgchaos.run(&format!("{aim}\n{experiment}"))
    }

    pub fn notes(&self) -> usize {
        self.postgres.count("notes")
    }
}
