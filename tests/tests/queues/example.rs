//! A copy of one folder of `examples/queues`, with its packages in place.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::{Condvar, Mutex};
use std::{env, fs, thread};

use pgchaos_tests::{Event, Invocation, Pgchaos, host};
use serde_json::Value;

pub struct Example {
    pub pgchaos: Pgchaos,
    _turn: Turn,
}

impl Example {
    pub fn of(queue: &str) -> Self {
        let pgchaos = Pgchaos::create();
        let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/queues");
        for entry in fs::read_dir(examples.join(queue)).unwrap() {
            let entry = entry.unwrap();
            if entry.file_type().unwrap().is_file() {
                fs::copy(entry.path(), pgchaos.folder().join(entry.file_name())).unwrap();
            }
        }
        let (variable, link) = match queue {
            "pg-boss" => ("PGCHAOS_TEST_PG_BOSS", "node_modules"),
            "graphile-worker" => ("PGCHAOS_TEST_GRAPHILE_WORKER", "node_modules"),
            _ => ("PGCHAOS_TEST_QUEUES_PYTHON", ".venv"),
        };
        symlink(host::installed(variable), pgchaos.path(link)).unwrap();
        Self {
            pgchaos,
            _turn: Turn::wait(),
        }
    }

    pub fn call(&self, line: &str) -> Invocation {
        let node = host::installed("PGCHAOS_TEST_QUEUES_NODE");
        let rest = env::var_os("PATH").unwrap();
        let path = env::join_paths([node].into_iter().chain(env::split_paths(&rest)));
        self.pgchaos.call(line).env("PATH", path.unwrap())
    }

    /// Requires that the fault fired, that work was done, and that exactly `findings` came of it.
    #[track_caller]
    pub fn run(self, experiment: &str, findings: &[&str]) -> Self {
        let line = format!("run {experiment}.toml --seed 7 --out out");
        let ended = self.call(&line).finish();
        let _shown_on_failure = ended.exits((!findings.is_empty()).into());
        assert_eq!(self.pgchaos.findings(), findings);
        assert!(self.last(Event::Executions)["total"].as_u64().unwrap() > 0);
        self
    }

    #[track_caller]
    pub fn last(&self, event: Event) -> Value {
        let mut history = self.pgchaos.history().into_iter();
        history.rfind(|it| event.is(it)).unwrap()
    }

    /// The states that the preset's query gave for a task, in order.
    pub fn states_of(&self, task: &Value) -> Vec<String> {
        let changes = self.changes().filter(|change| change["task"] == *task);
        let states = changes.map(|change| change["state"].as_str().unwrap().to_owned());
        states.collect()
    }

    pub fn changes(&self) -> impl Iterator<Item = Value> {
        let history = self.pgchaos.history().into_iter();
        history.flat_map(|event| event["changes"].as_array().cloned().unwrap_or_default())
    }

    /// The tasks that the finding of this kind names.
    #[track_caller]
    pub fn tasks_in(&self, kind: &str) -> Vec<Value> {
        let report = self.pgchaos.report();
        let mut findings = report["findings"].as_array().unwrap().iter();
        let finding = findings.find(|it| it["kind"] == kind).expect(kind);
        finding["tasks"].as_array().unwrap().clone()
    }
}

static RUNNING: Mutex<usize> = Mutex::new(0);
static ONE_ENDED: Condvar = Condvar::new();

/// Interpreters that all start at once would not be at work before the faults are over.
struct Turn;

impl Turn {
    fn wait() -> Self {
        let cores = thread::available_parallelism().unwrap().get();
        let running = ONE_ENDED.wait_while(RUNNING.lock().unwrap(), |count| *count >= cores);
        *running.unwrap() += 1;
        Self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *RUNNING.lock().unwrap() -= 1;
        ONE_ENDED.notify_one();
    }
}
