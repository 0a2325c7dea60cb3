//! An experiment on a shell script, the way people first try pgchaos.

use pgchaos_tests::*;
use serde_json::Value;

pub const LOSE_A_COMMITS_REPLY: &str =
    "[[fault]]\nkind = 'reset'\nwhen = 'after-commit'\ntimes = 1";
pub const LOSE_A_COMMIT: &str = "[[fault]]\nkind = 'reset'\nwhen = 'before-commit'\ntimes = 1";

/// Does task `$1` until it is answered. A lost reply makes it do the task twice.
const PRELUDE: &str =
    "task() { until psql -qc \"insert into effects (task_id) values ($1)\"; do sleep 0.05; done; }";

pub struct Script {
    pub postgres: Postgres,
    pub pgchaos: Pgchaos,
}

impl Script {
    pub fn create() -> Self {
        let postgres = Postgres::start();
        postgres.sql("create table effects (id serial, task_id int, job int)");
        Self {
            postgres,
            pgchaos: Pgchaos::create(),
        }
    }

    /// `experiment` has no `duration`, and ends in its faults. Unless it says `end_early`, the faults
    /// last until the script ends.
    pub fn start(&self, script: &str, experiment: &str) -> Run {
        self.postgres.sql("truncate effects");
        self.pgchaos
            .write("worker.sh", &format!("{PRELUDE}\n{script}"));
        self.pgchaos.run(&format!(
            "duration = '30s'\npostgres.dsn = '{}'
             target.command = ['sh', 'worker.sh']\n{experiment}",
            self.postgres.dsn()
        ))
    }

    pub fn run(&self, script: &str, experiment: &str) -> Ended {
        self.start(script, experiment).finish()
    }

    pub fn summary(&self) -> String {
        self.pgchaos.report()["findings"][0]["summary"].to_string()
    }
}

#[track_caller]
pub fn check(pgchaos: &Pgchaos, kind: &str) -> Value {
    let report = pgchaos.report();
    let mut checks = report["checks"].as_array().unwrap().iter();
    checks.find(|check| check["kind"] == kind).unwrap().clone()
}

/// The run is inconclusive, and a doubt has these words.
#[track_caller]
pub fn assert_doubts(pgchaos: &Pgchaos, words: &str) {
    let report = pgchaos.report();
    assert_eq!(report["verdict"], "inconclusive", "{report:#}");
    assert!(report["doubts"].to_string().contains(words), "{report:#}");
}
