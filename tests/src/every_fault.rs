//! A daemon with one of every lasting fault live, each on an agent of its own.
//!
//! `throttle` and `memory` have a test of their own: they need a guest, which is too slow for all.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use crate::daemon::id_of;
use crate::{
    Agent, BpfObjects, Cgroup, Connection, Daemon, Failure, Pgchaos, Postgres, Signal, Worker,
    eventually,
};

const FILES: [(&str, &str); 2] = [
    (
        "command",
        "[[fault]]\nkind = 'command'\nrun = ['touch', 'done']\nundo = ['rm', 'done']",
    ),
    ("restart", "[[fault]]\nkind = 'restart'\nhold = '5m'"),
];

/// These hold a query or its reply back.
const HOLDING: [&str; 5] = ["blackhole", "stall", "latency", "bandwidth", "loss"];

pub struct EveryFault {
    daemon: Option<Daemon>,
    victims: BTreeMap<&'static str, Victim>,
    runs: Vec<Value>,
    objects: Vec<BpfObjects>,
    /// It was opened before the slots ran out.
    lookout: Connection,
    _bystander: (Agent, Cgroup),
    postgres: Postgres,
    pgchaos: Pgchaos,
}

struct Victim {
    connection: Connection,
    agent: Agent,
    cgroup: Cgroup,
}

/// `exhaust` is last, as the others connect.
fn faults() -> Vec<(&'static str, Value)> {
    vec![
        ("blackhole", json!({})),
        ("stall", json!({})),
        ("latency", json!({ "delay": "30s" })),
        ("bandwidth", json!({ "rate": "1B/s" })),
        ("loss", json!({ "percent": 100 })),
        ("corrupt", json!({})),
        ("refuse", json!({})),
        ("orphan", json!({})),
        ("vanish", json!({})),
        ("freeze", json!({})),
        ("kill", json!({ "signal": "STOP" })),
        ("exhaust", json!({})),
    ]
}

impl EveryFault {
    /// Returns once each has been seen to hold.
    pub fn arm() -> Self {
        let (postgres, pgchaos) = (Postgres::start(), Pgchaos::create());
        let daemon = Daemon::start(&pgchaos, &format!("--dsn {}", postgres.dsn()));
        let (api, server) = (daemon.api(), postgres.address());
        let cgroup = Cgroup::create();
        let bystander = Agent::start(&cgroup);
        let lookout = bystander.connect(server);

        let mut runs = Vec::new();
        for (name, fault) in FILES {
            let target = Worker::as_target("");
            let file = format!("name = '{name}'\nduration = '10m'\ntarget.{target}\n{fault}");
            pgchaos.write(&format!("experiments/{name}.toml"), &file);
            runs.push(api.start("experiments/predefined", &json!({ "name": name })));
        }
        let mut victims = BTreeMap::new();
        for (kind, mut fault) in faults() {
            let cgroup = Cgroup::create();
            let agent = Agent::start(&cgroup);
            let connection = agent.connect(server);
            (fault["kind"], fault["for"]) = (json!(kind), json!("10m"));
            fault["target"] = json!({ "cgroup": cgroup.to_string() });
            runs.push(api.start("injections", &fault));
            victims.insert(
                kind,
                Victim {
                    connection,
                    agent,
                    cgroup,
                },
            );
        }
        // Last, since TCP waits longer to send again the longer that it was held.
        for kind in HOLDING.into_iter().chain(["corrupt"]) {
            victims[kind].connection.send("select 42");
        }
        assert_eq!(victims["refuse"].agent.visit(server), crate::REFUSED);
        for run in &runs {
            eventually(&format!("{} has fired", run["name"]), || {
                api.look_at(run)["faults"][0]["fired"] != 0
            });
        }
        let armed = Self {
            objects: (daemon.workers().into_iter().map(BpfObjects::held_by)).collect(),
            daemon: Some(daemon),
            _bystander: (bystander, cgroup),
            victims,
            runs,
            lookout,
            postgres,
            pgchaos,
        };
        eventually("every fault shows", || {
            armed.signs().iter().all(|(_, shows)| *shows)
        });
        assert_eq!(
            api.get("injections").as_array().unwrap().len(),
            armed.runs.len()
        );
        armed
    }

    pub fn kill_daemon(&mut self) {
        self.daemon.take().unwrap().end_with(Signal::SIGKILL);
    }

    /// What is still frozen, limited, cut or running.
    pub fn leftovers(&self) -> Vec<&'static str> {
        let signs = self.signs().into_iter();
        signs
            .filter_map(|(what, shows)| shows.then_some(what))
            .collect()
    }

    fn signs(&self) -> Vec<(&'static str, bool)> {
        let setting = |kind, file| {
            let path = self.victims[kind].cgroup.path().join(file);
            fs::read_to_string(path).unwrap_or_default()
        };
        let stopped = procfs::process::Process::new(self.victims["kill"].agent.pid.cast_signed());
        let has_backend = |which: &str| {
            let sql = format!("select from pg_stat_activity where {which}");
            !self.lookout.query(&sql).unwrap().is_empty()
        };
        let orphan = self.victims["orphan"].connection.backend;
        let has_cgroup = |run| {
            Cgroup::mount()
                .join(format!("pgchaos-{}", id_of(run)))
                .exists()
        };
        vec![
            (
                "eBPF objects",
                self.objects.iter().any(|held| !held.remaining().is_empty()),
            ),
            (
                "a frozen cgroup",
                setting("freeze", "cgroup.events").contains("frozen 1"),
            ),
            (
                "a stopped process",
                stopped.unwrap().stat().unwrap().state == 'T',
            ),
            (
                "an orphaned backend",
                has_backend(&format!("pid = {orphan}")),
            ),
            ("taken slots", has_backend("application_name ~ 'pgchaos'")),
            (
                "a command's work",
                self.pgchaos.path("experiments/done").exists(),
            ),
            ("the runs' cgroups", self.runs.iter().any(has_cgroup)),
            ("processes", !self.pgchaos.processes().is_empty()),
        ]
    }

    /// No connection hangs, and every agent can work.
    pub fn assert_all_is_well(&self) {
        for (kind, victim) in &self.victims {
            match *kind {
                kind if HOLDING.contains(&kind) => {
                    assert_eq!(
                        victim.connection.read(),
                        Ok(vec![vec!["42".into()]]),
                        "{kind}"
                    );
                }
                "orphan" | "vanish" => {
                    assert!(
                        matches!(victim.connection.read(), Err(Failure::Errno(_))),
                        "{kind}"
                    );
                }
                "corrupt" => {}
                _ => victim.connection.assert_works(),
            }
            victim.agent.connect(self.postgres.address()).assert_works();
        }
    }

    pub fn assert_next_start_marks_them_interrupted(&self) {
        let daemon = Daemon::start(&self.pgchaos, "");
        let api = daemon.api();
        assert_eq!(api.get("injections"), json!([]));
        for run in &self.runs {
            let run = api.look_at(run);
            assert_eq!(
                (&run["state"], &run["verdict"]),
                (&json!("interrupted"), &Value::Null)
            );
            assert_ne!(run["faults"][0]["fired"], 0, "{run}");
        }
        assert_eq!(api.get("metrics")["runs"], self.runs.len());
    }
}
