//! Real drivers, each behind a small program in `drivers/`.

use std::path::{Path, PathBuf};

use crate::{Event, Invocation, Postgres, Scene, host};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    Psycopg,
    Asyncpg,
    NodePostgres,
    Pgjdbc,
    TokioPostgres,
    /// With the name of one of the builds in `xtask/src/go.rs`.
    LibPq(&'static str),
    /// With its `--protocol`.
    Pgbench(&'static str),
}

impl Driver {
    pub fn argv(self) -> Vec<String> {
        let text = |path: PathBuf| path.display().to_string();
        let jar = "/usr/share/java/postgresql.jar".into();
        match self {
            Self::Psycopg => Self::python("PGCHAOS_TEST_PYTHON", "psycopg_driver.py"),
            Self::Asyncpg => Self::python("PGCHAOS_TEST_PYTHON", "asyncpg_driver.py"),
            Self::NodePostgres => vec![
                "env".into(),
                format!(
                    "NODE_PATH={}",
                    host::installed("PGCHAOS_TEST_NODE_MODULES").display()
                ),
                "node".into(),
                source("node-postgres.js"),
            ],
            Self::Pgjdbc => vec![
                "java".into(),
                "-XX:TieredStopAtLevel=1".into(),
                "--class-path".into(),
                jar,
                source("Pgjdbc.java"),
            ],
            Self::TokioPostgres => vec![
                std::env::var("PGCHAOS_TEST_RUST_DRIVER")
                    .unwrap_or_else(|_| text(host::built("tokio-postgres-driver"))),
            ],
            Self::LibPq(build) => vec![text(host::installed("PGCHAOS_TEST_GO").join(build))],
            Self::Pgbench(protocol) => vec![
                "sh".into(),
                source("pgbench.sh"),
                text(Postgres::system_binaries().join("pgbench")),
                protocol.into(),
            ],
        }
    }

    /// Runs `script` in the virtual environment that the variable `environment` names.
    pub fn python(environment: &str, script: &str) -> Vec<String> {
        let python = host::installed(environment).join("bin/python");
        vec![python.display().to_string(), source(script)]
    }
}

/// The path of a file in `drivers/`.
pub fn source(name: &str) -> String {
    let drivers = Path::new(env!("CARGO_MANIFEST_DIR")).join("drivers");
    drivers.join(name).display().to_string()
}

impl Scene {
    /// `inject FAULT -- ARGV`, with the `PG*` variables naming the server and the history in `out`.
    pub fn wrap(&self, fault: &str, argv: &[String]) -> Invocation {
        let _ = std::fs::remove_dir_all(self.pgchaos.path("out"));
        let line = format!(
            "inject {fault} --port {} --seed 7 --out out --",
            self.postgres.port
        );
        let mut call = self.pgchaos.call(&line);
        call.command.args(argv).envs(self.postgres.variables());
        call
    }

    /// The hits of the last run that wrote to `out`.
    pub fn recorded_hits(&self) -> Vec<serde_json::Value> {
        let mut history = self.pgchaos.history();
        history.retain(|event| Event::Hit.is(event));
        history
    }
}
