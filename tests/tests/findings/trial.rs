//! One run of `seeded-agent`, on one of the experiments in `tests/seeded`.

use std::path::Path;

use pgchaos_tests::*;
use serde_json::Value;

pub const AGENT: &str = env!("CARGO_BIN_EXE_seeded-agent");

pub struct Trial {
    pub pgchaos: Pgchaos,
    pub ended: Ended,
}

impl Trial {
    /// Each edit replaces a piece of the file's text.
    pub fn run(experiment: &str, edits: &[(&str, &str)]) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeded");
        let read = |name: &str| std::fs::read_to_string(folder.join(name)).unwrap();
        let mut text = read(&format!("{experiment}.toml"));
        for (from, to) in edits {
            assert!(text.contains(from), "{experiment} has no {from}");
            text = text.replace(from, to);
        }
        let pgchaos = Pgchaos::create();
        pgchaos.write("schema.sql", &read("schema.sql"));
        pgchaos.write("trial.toml", &text.replace("seeded-agent", AGENT));
        let ended = pgchaos
            .call("run trial.toml --seed 7 --json --out out")
            .finish();
        Self { pgchaos, ended }
    }

    /// The same experiment, on the agent without its bug.
    pub fn mended(experiment: &str) -> Self {
        Self::run(
            experiment,
            &[(&format!(", \"--bug\", \"{experiment}\""), "")],
        )
    }

    #[track_caller]
    pub fn holds(self) -> Self {
        Self {
            ended: self.ended.exits(0),
            ..self
        }
    }

    /// It fails with this kind of finding, and no other.
    #[track_caller]
    pub fn finds(self, kind: &str) -> Self {
        assert_eq!(self.pgchaos.findings(), [kind]);
        Self {
            ended: self.ended.exits(1),
            ..self
        }
    }

    pub fn finding(&self) -> Value {
        self.pgchaos.report()["findings"][0].clone()
    }

    #[track_caller]
    pub fn notes(&self, words: &str) {
        let notes = self.pgchaos.report()["notes"].to_string();
        assert!(notes.contains(words), "{notes}");
    }

    pub fn status_of(&self, kind: &str) -> Value {
        crate::script::check(&self.pgchaos, kind)["status"].clone()
    }

    pub fn victim(&self) -> String {
        self.ended.first(Event::Hit)["agent"]
            .as_str()
            .unwrap()
            .into()
    }

    /// By the victim's own log: the last task that it began before the database failed it.
    pub fn interrupted_task(&self) -> String {
        let log = self.pgchaos.read(&format!("out/{}.log", self.victim()));
        let before = log.lines().take_while(|line| line.starts_with('{'));
        let last: Value = serde_json::from_str(before.last().unwrap()).unwrap();
        last["task_id"].to_string()
    }
}
