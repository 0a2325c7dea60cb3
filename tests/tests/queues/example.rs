//! A copy of one folder of `examples/queues`, with its packages in place.

use std::sync::{Condvar, Mutex};
use std::thread;

use pgchaos_tests::{Event, Invocation, Pgchaos, host};
use serde_json::Value;

pub struct Example {
    pub pgchaos: Pgchaos,
    _turn: Turn,
}

impl Example {
    pub fn of(queue: &str) -> Self {
        let packages = match queue {
            "pg-boss" => "PGCHAOS_TEST_PG_BOSS",
            "graphile-worker" => "PGCHAOS_TEST_GRAPHILE_WORKER",
            _ => "PGCHAOS_TEST_QUEUES_PYTHON",
        };
        Self {
            pgchaos: Pgchaos::in_example(&format!("queues/{queue}"), packages),
            _turn: Turn::wait(),
        }
    }

    pub fn call(&self, line: &str) -> Invocation {
        self.pgchaos.call(line).env("PATH", host::path_with_node())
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
