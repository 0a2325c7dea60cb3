//! Files to explore, and the maps that come of them.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::{Invocation, Pgchaos, host};

/// The finding that each bug of `seeded-agent` leads to, which also names the bug.
pub const SEEDED_BUGS: [&str; 13] = [
    "duplicate-execution",
    "lost-write",
    "stuck-task",
    "orphaned-lock",
    "retry-storm",
    "leaked-transaction",
    "hung-agent",
    "crashed-agent",
    "slow-recovery",
    "pool-exhaustion",
    "broken-correlation",
    "broken-invariant",
    "log-pattern",
];

/// A folder with `explore.toml`, whose map goes to `out`.
pub struct Exploration {
    pub pgchaos: Pgchaos,
}

impl Exploration {
    pub fn of(file: &str) -> Self {
        let pgchaos = Pgchaos::create();
        pgchaos.write("explore.toml", file);
        Self { pgchaos }
    }

    /// `style` is `naive` or `careful`.
    pub fn of_swarm(style: &str) -> Self {
        let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples");
        let program = host::pgchaos_binary().canonicalize().unwrap();
        let file = fs::read_to_string(examples.join("swarm.toml")).unwrap();
        let file = file.replace("\"../", &format!("\"{}/../", examples.display()));
        let file = file.replace("\"pgchaos\"", &format!("{program:?}"));
        Self::of(&file.replace("\"naive\"", &format!("{style:?}")))
    }

    /// Two of the same agents with 100 tasks, and the call that explores them with no file.
    pub fn of_finite_swarm(style: &str, flags: &str) -> (Self, Invocation) {
        let schema = include_str!("../../chaos-user/src/sandbox/swarm/schema.sql");
        let pgchaos = Pgchaos::create();
        pgchaos.write("schema.sql", &schema.replace("30000", "100"));
        let mut call = pgchaos.call(&format!(
            "explore --out out --setup schema.sql --count 2 {flags} --"
        ));
        let program = host::pgchaos_binary().canonicalize().unwrap();
        call.command.arg(program).args(["builtin-agent", style]);
        (Self { pgchaos }, call)
    }

    /// The bug's own experiment, without its faults.
    pub fn of_seeded(bug: &str, agent: &Path) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeded");
        let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap();
        let file = read(&format!("{bug}.toml")).replace("seeded-agent", agent.to_str().unwrap());
        let tables = file.split("\n\n");
        let tables: Vec<_> = tables.filter(|it| !it.starts_with("[[fault]]")).collect();
        let exploration = Self::of(&tables.join("\n\n"));
        exploration.pgchaos.write("schema.sql", &read("schema.sql"));
        exploration
    }

    pub fn call(&self, flags: &str) -> Invocation {
        let line = format!("explore explore.toml --seed 7 --out out {flags}");
        self.pgchaos.call(&line)
    }

    /// Runs a repro from a folder that is not its own.
    pub fn repeat(&self, repro: &str, elsewhere: &Pgchaos) -> Invocation {
        let mut call = elsewhere.call("run --out out");
        call.command.arg(self.pgchaos.path("out").join(repro));
        call
    }

    #[track_caller]
    pub fn map(&self) -> Value {
        serde_json::from_str(&self.pgchaos.read("out/map.json")).unwrap()
    }

    #[track_caller]
    pub fn all(&self, key: &str) -> Vec<Value> {
        self.map()[key].as_array().unwrap().clone()
    }

    /// The kinds of finding, each once.
    pub fn findings(&self) -> BTreeSet<String> {
        let causes = self.all("causes").into_iter();
        causes.map(|cause| text(&cause["finding"])).collect()
    }

    /// Each cause in its order, such as `failed-test at shop.py:12 in place_order`.
    pub fn causes(&self) -> Vec<String> {
        let each = self.all("causes").into_iter();
        (each.map(|it| format!("{} at {}", text(&it["finding"]), place(&it["source"])))).collect()
    }

    pub fn repros(&self) -> Vec<String> {
        let failed = self.all("cells").into_iter();
        let failed = failed.filter(|cell| cell["verdict"] == "failed");
        failed.map(|cell| text(&cell["repro"])).collect()
    }
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

/// A `source`, such as `shop.py:12 in place_order`, with `?` for each part that it lacks.
pub fn place(source: &Value) -> String {
    let [file, function] = ["file", "function"].map(|key| source[key].as_str().unwrap_or("?"));
    let line = source["line"]
        .as_u64()
        .map_or("?".into(), |it| it.to_string());
    format!("{file}:{line} in {function}")
}

/// The number of the line of `code` that holds `part`.
#[track_caller]
pub fn line_of(code: &str, part: &str) -> usize {
    code.lines().position(|it| it.contains(part)).unwrap() + 1
}
