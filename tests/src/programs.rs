//! The folders of `examples/programs` and `examples/shops`, explored as their user would: with no file.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::explore::Exploration;
use crate::{Invocation, Namespace, Pgchaos, Place, Process, Signal, host, output_of};

pub struct Program {
    pub name: &'static str,
    /// Below `examples`.
    folder: (&'static str, &'static str),
    /// The variable that names its installed packages.
    packages: &'static str,
    /// What follows `pgchaos explore`.
    arguments: &'static str,
}

const PYTHON: &str = "PGCHAOS_TEST_PROGRAMS_PYTHON";
const SUITE: &str = "-- .venv/bin/pytest";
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
pub const AIOSQL: Program = Program::new(
    "aiosql",
    "PGCHAOS_TEST_AIOSQL",
    "-- ./test.sh source/tests/test_asyncpg.py -k 'insert or delete or pool or methods'",
);
pub const DATASET: Program = Program::new(
    "dataset",
    "PGCHAOS_TEST_DATASET",
    "-- .venv/bin/pytest source/test -k 'test_with or test_insert_ignore or test_chunked_insert'",
);
pub const POSTGRES_TQ: Program = Program::new(
    "postgres-tq",
    "PGCHAOS_TEST_POSTGRES_TQ",
    "-- ./test.sh source/tests -k 'test_add or test_get or test_is_empty or test_reschedule or test_full or test_task_queue_len'",
);
pub const KINTO: Program = Program::new(
    "kinto",
    "PGCHAOS_TEST_KINTO",
    "--setup ./migrate.sh --load '.venv/bin/python load.py' -- ./serve.sh",
);
pub const IHATEMONEY: Program = Program::new(
    "ihatemoney",
    "PGCHAOS_TEST_IHATEMONEY",
    "--setup '.venv/bin/python prepare.py' --load '.venv/bin/python load.py' -- ./serve.sh",
);
pub const TYPEORM: Program = Program::new(
    "typeorm",
    "PGCHAOS_TEST_TYPEORM",
    "-- node_modules/.bin/typeorm migration:run --dataSource data-source.js",
);
pub const DRIZZLE: Program = Program::new("drizzle", "PGCHAOS_TEST_DRIZZLE", "-- node migrate.js");
pub const HUEY: Program = Program::new(
    "huey",
    "PGCHAOS_TEST_HUEY",
    "--setup '.venv/bin/python prepare.py' -- .venv/bin/huey_consumer tasks.huey",
);
pub const DJANGO_Q2: Program = Program::new(
    "django-q2",
    "PGCHAOS_TEST_DJANGO_Q2",
    "--setup '.venv/bin/python prepare.py' -- .venv/bin/python manage.py qcluster",
);
pub const OPENAI_AGENTS: Program = Program::new(
    "openai-agents",
    "PGCHAOS_TEST_OPENAI_AGENTS",
    "-- .venv/bin/python agent.py",
);

pub const DJANGO_SUITE: Program = Program::shop("django-suite", "django", SUITE);
pub const FASTAPI_SUITE: Program = Program::shop("fastapi-suite", "fastapi", SUITE);
pub const LARGE_SUITE: Program = Program::shop("large-suite", "large", SUITE);
pub const DJANGO_SERVER: Program = Program::shop(
    "django-server",
    "django",
    "--setup ./seed.sh --load '.venv/bin/python load.py' -- .venv/bin/gunicorn shop.wsgi",
);
pub const FASTAPI_SERVER: Program = Program::shop(
    "fastapi-server",
    "fastapi",
    "--setup ./seed.sh --load '.venv/bin/python load.py' -- .venv/bin/python serve.py",
);

impl Program {
    const fn new(name: &'static str, packages: &'static str, arguments: &'static str) -> Self {
        Self {
            name,
            folder: ("programs", name),
            packages,
            arguments,
        }
    }

    const fn shop(name: &'static str, folder: &'static str, arguments: &'static str) -> Self {
        Self {
            folder: ("shops", folder),
            ..Self::new(name, PYTHON, arguments)
        }
    }

    pub fn copy(&self) -> ProgramCopy {
        let (parent, folder) = self.folder;
        let pgchaos = Pgchaos::in_example(&format!("{parent}/{folder}"), self.packages);
        if pgchaos.path("sdist.txt").exists() && !pgchaos.path("source").exists() {
            let source = host::installed(self.packages).join("source");
            output_of(
                Command::new("cp")
                    .arg("-R")
                    .arg(source)
                    .arg(pgchaos.folder()),
            );
        }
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
        // As for a user, each module is compiled only once.
        call.command.env_remove("PYTHONDONTWRITEBYTECODE");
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
