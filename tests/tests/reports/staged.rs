//! A history that a test writes event by event.

use pgchaos_tests::{Browser, Pgchaos};
use serde_json::{Value, json};

use crate::{careful, stored};

pub struct Staged {
    /// That of a pretended run, for the test to change.
    pub plan: Value,
    pub is_injection: bool,
    events: Vec<(f64, Value)>,
    pgchaos: Pgchaos,
}

impl Staged {
    /// `agent-1` joins at 1 s with connection 0, and faults of these kinds begin at 2 s.
    pub fn with_faults(kinds: &[&str]) -> Self {
        let pgchaos = stored(&careful());
        let mut plan = pgchaos.history()[0]["plan"].take();
        let fault = |kind: &&str| {
            let mut fault = plan["faults"][0].clone();
            (fault["kind"], fault["when"]) = (json!(kind), json!("request"));
            fault
        };
        plan["faults"] = kinds.iter().map(fault).collect();
        let mut staged = Self {
            plan,
            is_injection: false,
            events: Vec::new(),
            pgchaos,
        };
        staged.tell(1.0, "agent-joined", json!({ "pid": 100, "chosen": true }));
        staged.tell(1.0, "connection-opened", json!({ "existing": true }));
        staged.tell(2.0, "armed", json!({ "took_ms": 1.0 }));
        for fault in 0..kinds.len() {
            staged.tell(2.0, "fault-started", json!({ "fault": fault }));
        }
        staged
    }

    /// It is about `agent-1`, and about connection 0 unless it names another.
    pub fn tell(&mut self, at: f64, event: &str, fields: Value) {
        let mut record = json!({ "event": event, "agent": "agent-1", "connection": 0 });
        let all = record.as_object_mut().unwrap();
        all.extend(fields.as_object().unwrap().clone());
        self.events.push((at, record));
    }

    pub fn hit(&mut self, at: f64, fault: usize, connection: u64) {
        let kind = &self.plan["faults"][fault]["kind"];
        let hit = json!({ "fault": fault, "kind": kind, "firing": 1, "connection": connection });
        let struck = json!({ "busy": true, "awaiting": true, "connection": connection });
        self.tell(at, "connection-struck", struck);
        self.tell(at, "agent-health", json!({ "state": "unhealthy" }));
        self.tell(at, "hit", hit);
    }

    pub fn roll_back(&mut self, at: f64) {
        for fault in 0..self.plan["faults"].as_array().unwrap().len() {
            self.tell(at, "fault-ended", json!({ "fault": fault }));
        }
        self.tell(at, "rolled-back", json!({ "took_ms": 1.0 }));
    }

    /// Makes the reports, and gives `report.json`.
    pub fn report(&mut self) -> Value {
        let started = json!({
            "event": "started", "format": 1, "run": "staged", "version": "0.1.0", "kernel": "6.1.0",
            "seed": 7, "plan": self.plan, "injection": self.is_injection,
        });
        self.events.sort_by(|a, b| a.0.total_cmp(&b.0));
        let records = [(0.0, started)].into_iter().chain(self.events.clone());
        let lines = records.map(|(at, mut record)| {
            (record["at"], record["time"]) = (json!(at), json!("2027-01-15T08:00:00Z"));
            format!("{record}\n")
        });
        let history: String = lines.collect();
        self.pgchaos.write("out/history.jsonl", &history);
        self.pgchaos.call("report out").finish();
        self.pgchaos.report()
    }

    pub fn page(&mut self) -> String {
        self.report();
        self.pgchaos.read("out/report.html")
    }

    pub fn open(&mut self) -> Browser {
        self.report();
        Browser::open(&self.pgchaos.path("out/report.html"))
    }
}
