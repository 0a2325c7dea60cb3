//! The folders of `examples/programs`, explored as their user would: with no file.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::explore::Exploration;
use crate::{Invocation, Namespace, Pgchaos, Place, Process, Signal, host};

pub struct Program {
    pub name: &'static str,
    folder: &'static str,
    /// The variable that names its installed packages.
    packages: &'static str,
    /// What follows `pgchaos explore`.
    arguments: &'static str,
}

const PYTHON: &str = "PGCHAOS_TEST_PROGRAMS_PYTHON";
const MIGRATIONS_PYTHON: &str = "PGCHAOS_TEST_MIGRATIONS_PYTHON";

pub const DJANGO: Program = Program::new("django", PYTHON, "-- .venv/bin/python manage.py migrate");
pub const LANGGRAPH: Program = Program::new("langgraph", PYTHON, "-- .venv/bin/python agent.py");
pub const LANGGRAPH_WITH_KEY: Program = Program {
    name: "langgraph-with-key",
    arguments: "-- .venv/bin/python agent.py --idempotency-key",
    ..LANGGRAPH
};
pub const CELERY: Program = Program::new(
    "celery",
    PYTHON,
    "--setup '.venv/bin/python prepare.py' -- .venv/bin/celery --app tasks worker --concurrency 1",
);
pub const ALEMBIC: Program = Program::new(
    "alembic",
    MIGRATIONS_PYTHON,
    "-- .venv/bin/alembic upgrade head",
);
pub const YOYO: Program = Program::new("yoyo", MIGRATIONS_PYTHON, "-- ./migrate.sh");
pub const KNEX: Program = Program::new(
    "knex",
    "PGCHAOS_TEST_KNEX",
    "-- node_modules/.bin/knex migrate:latest",
);
pub const NODE_PG_MIGRATE: Program = Program::new(
    "node-pg-migrate",
    "PGCHAOS_TEST_NODE_PG_MIGRATE",
    "-- node_modules/.bin/node-pg-migrate up",
);
pub const SEQUELIZE: Program = Program::new(
    "sequelize",
    "PGCHAOS_TEST_SEQUELIZE",
    "-- node_modules/.bin/sequelize db:migrate",
);
pub const DBMATE: Program = Program::new("dbmate", "PGCHAOS_TEST_DBMATE", "-- ./migrate.sh");

impl Program {
    const fn new(name: &'static str, packages: &'static str, arguments: &'static str) -> Self {
        Self {
            name,
            folder: name,
            packages,
            arguments,
        }
    }

    pub fn copy(&self) -> ProgramCopy {
        let pgchaos = Pgchaos::in_example(&format!("programs/{}", self.folder), self.packages);
        let namespace = Namespace::create();
        let has_stub = pgchaos.path("stub.py").exists();
        ProgramCopy {
            _stub: has_stub.then(|| start_stub(&pgchaos, &namespace)),
            exploration: Exploration { pgchaos },
            namespace,
            arguments: self.arguments,
        }
    }
}

/// A program in a network namespace of its own, where its stub's port is free and no other host
/// can be reached.
pub struct ProgramCopy {
    pub exploration: Exploration,
    namespace: Namespace,
    arguments: &'static str,
    _stub: Option<Process>,
}

impl ProgramCopy {
    pub fn explore(&self, flags: &str) -> Invocation {
        let line = format!("explore --seed 7 --out out {flags} {}", self.arguments);
        self.confine(self.exploration.pgchaos.call(&line))
    }

    /// Runs an experiment that lacks only its command. That is one cell, where a map has dozens.
    pub fn run(&self, experiment: &str) -> Invocation {
        let pgchaos = &self.exploration.pgchaos;
        pgchaos.write("experiment.toml", experiment);
        let line = format!("run experiment.toml --out out {}", self.arguments);
        self.confine(pgchaos.call(&line))
    }

    /// Runs a repro from a folder that is not its own.
    pub fn repeat(&self, repro: &str, elsewhere: &Pgchaos) -> Invocation {
        self.confine(self.exploration.repeat(repro, elsewhere))
    }

    fn confine(&self, mut call: Invocation) -> Invocation {
        call.command.in_namespace(&self.namespace);
        call.env("PATH", host::path_with_node())
    }
}

fn start_stub(pgchaos: &Pgchaos, namespace: &Namespace) -> Process {
    let mut command = Command::new(host::program("python3"));
    command.arg(pgchaos.path("stub.py")).in_namespace(namespace);
    command.stdout(Stdio::piped()).stderr(Stdio::null());
    let mut stub = Process::spawn(&mut command, Signal::SIGKILL);
    let mut said = String::new();
    let mut stdout = BufReader::new(stub.child.stdout.as_mut().unwrap());
    stdout.read_line(&mut said).unwrap();
    assert!(said.starts_with("listening"), "the stub said {said:?}");
    stub
}
