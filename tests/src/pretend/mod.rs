//! The history of a run that never happened, of any size, for tests and benchmarks of reports.

mod teller;

use std::fs::File;
use std::path::Path;

use serde_json::{Value, json};

const SEED: u64 = 7;

#[derive(Clone)]
pub struct Pretend {
    pub agents: u64,
    pub tasks: u64,
    /// That a task's agent is hit.
    pub chance: f64,
    /// A task is done again after a hit, a row is wrong, and one agent in four crashes at the end.
    pub has_bugs: bool,
    /// Added to every name, statement, row and note.
    pub text: String,
}

impl Default for Pretend {
    fn default() -> Self {
        Self {
            agents: 4,
            tasks: 80,
            chance: 0.25,
            has_bugs: true,
            text: String::new(),
        }
    }
}

impl Pretend {
    /// Writes `history.jsonl` in this folder, and gives its number of events.
    pub fn write(&self, folder: &Path) -> u64 {
        std::fs::create_dir_all(folder).unwrap();
        teller::tell(self, File::create(folder.join("history.jsonl")).unwrap())
    }

    fn agent(&self, index: u64) -> String {
        format!("agent-{}{}", index + 1, self.text)
    }

    fn plan(&self) -> Value {
        let (text, seconds) = (&self.text, self.tasks.div_ceil(self.agents));
        let duration = format!("{seconds}s");
        json!({
            "name": format!("pretend{text}"),
            "hypothesis": format!("No task takes effect twice.{text}"),
            "duration": duration, "baseline": "1s", "settle": "10s", "seed": SEED, "folder": "/",
            "postgres": { "server": { "kind": "disposable" } },
            "target": {
                "selector": { "command": {
                    "argv": ["worker", text], "folder": "/", "count": self.agents, "restart": false,
                } },
                "share": { "percent": 100.0 },
            },
            "faults": [{
                "kind": "reset", "at": "0s", "for": duration, "every": null, "hold": null,
                "skip": 0, "probability": self.chance, "connections": "all", "when": "after-commit",
            }],
            "queue": {
                "tasks": "select id, state, owner from tasks",
                "executions": "select task_id from effects",
            },
            "expect": { "no_rows": [format!("select * from debts{text}")] },
            "allow": {
                "root_cgroup": false, "pid_1": false, "pgchaos": false, "ssh_port": false,
                "long_duration": false,
            },
        })
    }
}
