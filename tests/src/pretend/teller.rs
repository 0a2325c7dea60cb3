//! The events of a pretended run, in the order of a real one.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use super::{Pretend, SEED};

/// In each round, each agent does a task, and may lose its connection over it.
const ROUND_SECONDS: f64 = 1.0;

/// Gives the number of events.
pub fn tell(run: &Pretend, file: File) -> u64 {
    let mut teller = Teller {
        run,
        file: BufWriter::new(file),
        random: fastrand::Rng::with_seed(SEED),
        round: Vec::new(),
        events: 0,
        connections: (0..run.agents).collect(),
        hits: 0,
        repeated: Vec::new(),
    };
    teller.begin();
    let rounds = run.tasks.div_ceil(run.agents);
    (0..rounds).for_each(|round| teller.work(round));
    teller.end((rounds + 1) as f64 * ROUND_SECONDS);
    teller.file.flush().unwrap();
    teller.events
}

struct Teller<'a> {
    run: &'a Pretend,
    file: BufWriter<File>,
    random: fastrand::Rng,
    /// Not yet in order of time.
    round: Vec<(f64, &'static str, Value)>,
    events: u64,
    /// Each agent's latest.
    connections: Vec<u64>,
    hits: u64,
    repeated: Vec<Value>,
}

impl Teller<'_> {
    fn begin(&mut self) {
        let started = json!({
            "format": 1, "run": "pretend", "version": "0.1.0", "kernel": "6.1.0", "seed": SEED,
            "plan": self.run.plan(),
        });
        self.tell(0.0, "started", started);
        self.tell(
            0.0,
            "executions",
            json!({ "phase": "before", "total": 0, "repeated": [] }),
        );
        self.tell(
            0.0,
            "attached",
            json!({ "port": 5432, "cgroups": ["/agents"], "took_ms": 1.0 }),
        );
        for index in 0..self.run.agents {
            let joined =
                json!({ "agent": self.run.agent(index), "pid": 100 + index, "chosen": true });
            self.tell(0.0, "agent-joined", joined);
            self.on_connection(
                0.1,
                "connection-opened",
                index,
                json!({ "existing": false }),
            );
            self.on_connection(0.2, "connection-answered", index, json!({}));
        }
        self.tell(ROUND_SECONDS, "armed", json!({ "took_ms": 1.0 }));
        self.tell(ROUND_SECONDS, "fault-started", json!({ "fault": 0 }));
        self.flush();
    }

    fn work(&mut self, round: u64) {
        let (run, began) = (self.run, (round + 1) as f64 * ROUND_SECONDS);
        let tasks = round * run.agents..run.tasks.min((round + 1) * run.agents);
        let (mut claims, mut completions) = (Vec::new(), Vec::new());
        for (index, number) in (0..).zip(tasks.clone()) {
            let (agent, task) = (run.agent(index), format!("{number}{}", run.text));
            let mut at = began + 0.2 * self.random.f64();
            let said = |name| json!({ "agent": agent, "name": name, "task_id": task, "correlation_id": number.to_string() });
            for name in [
                "task_claimed",
                "task_started",
                "task_executed",
                "write_committed",
            ] {
                self.tell(at, "agent-event", said(name));
            }
            if self.random.f64() < run.chance {
                at = self.cut(at, index);
                if run.has_bugs {
                    self.tell(at, "agent-event", said("task_executed"));
                    self.repeated.push(json!({ "task": task, "executions": 2 }));
                }
            }
            self.tell(at, "agent-event", said("task_completed"));
            claims.push(json!({ "task": task, "state": "running", "owner": agent }));
            completions.push(json!({ "task": task, "state": "done" }));
        }
        let count = tasks.end - tasks.start;
        for (offset, running, changes) in [(0.2, count, claims), (0.95, 0, completions)] {
            let counts = json!({ "pending": run.tasks - tasks.end, "running": running, "done": tasks.end - running, "failed": 0 });
            let sample =
                json!({ "counts": counts, "finished": count - running, "changes": changes });
            self.tell(began + offset, "tasks", sample);
        }
        self.flush();
    }

    fn hit(&mut self, at: f64, index: u64) {
        let (agent, text) = (self.run.agent(index), &self.run.text);
        self.hits += 1;
        let hit = json!({
            "fault": 0, "kind": "reset", "firing": self.hits,
            "client": "127.0.0.1:40000", "server": "127.0.0.1:5432",
            "statement": format!("insert into effects (task_id) values ($1){text}"),
        });
        self.on_connection(
            at,
            "connection-struck",
            index,
            json!({ "busy": true, "awaiting": true }),
        );
        self.tell(
            at,
            "agent-health",
            json!({ "agent": agent, "state": "unhealthy" }),
        );
        self.on_connection(at, "hit", index, hit);
        self.on_connection(at + 0.002, "connection-released", index, json!({}));
    }

    /// Gives the time by which the agent is back.
    fn cut(&mut self, mut at: f64, index: u64) -> f64 {
        self.hit(at, index);
        for attempt in 0..self.random.u32(1..=3) {
            self.on_connection(at + 0.002, "connection-closed", index, json!({}));
            at += f64::from(1 << attempt) * (0.05 + 0.04 * self.random.f64());
            self.connections[index as usize] += self.run.agents;
            self.on_connection(at, "connection-opened", index, json!({ "existing": false }));
        }
        at += 0.02;
        self.on_connection(at, "connection-answered", index, json!({}));
        self.tell(
            at,
            "agent-health",
            json!({ "agent": self.run.agent(index), "state": "healthy" }),
        );
        at
    }

    fn end(&mut self, at: f64) {
        let (run, text) = (self.run, &self.run.text);
        self.tell(at, "fault-ended", json!({ "fault": 0 }));
        self.tell(at, "rolled-back", json!({ "took_ms": 1.0 }));
        self.tell(
            at,
            "note",
            json!({ "text": format!("this run never happened{text}") }),
        );
        for index in (0..run.agents).step_by(4).filter(|_| run.has_bugs) {
            self.hit(at - 0.01, index);
            let exit = json!({ "agent": run.agent(index), "code": 1, "stopped": false });
            self.tell(at + 0.5, "agent-exited", exit);
        }
        let at = at + ROUND_SECONDS;
        self.tell(at, "settled", json!({ "recovered": !run.has_bugs }));
        let total = run.tasks + self.repeated.len() as u64;
        self.tell(
            at,
            "executions",
            json!({ "phase": "after", "total": total, "repeated": self.repeated }),
        );
        let rows = Vec::from_iter(
            run.has_bugs
                .then(|| json!(["17", format!("-5{text}"), null])),
        );
        let sql = format!("select * from debts{text}");
        self.tell(
            at,
            "invariant",
            json!({ "phase": "after", "sql": sql, "rows": rows.len(), "sample": rows }),
        );
        let verdict = if run.has_bugs { "failed" } else { "held" };
        self.tell(
            at,
            "finished",
            json!({ "verdict": verdict, "exit": u8::from(run.has_bugs) }),
        );
        self.flush();
    }

    fn on_connection(&mut self, at: f64, event: &'static str, index: u64, mut fields: Value) {
        fields["agent"] = self.run.agent(index).into();
        fields["connection"] = self.connections[index as usize].into();
        self.tell(at, event, fields);
    }

    fn tell(&mut self, at: f64, event: &'static str, fields: Value) {
        self.round.push((at, event, fields));
    }

    fn flush(&mut self) {
        self.round.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (at, event, mut fields) in self.round.drain(..) {
            let time = UNIX_EPOCH + Duration::from_secs_f64(1.8e9 + at);
            fields["time"] = humantime::format_rfc3339_micros(time).to_string().into();
            fields["at"] = ((at * 1e6).round() / 1e6).into();
            // As in a real history, the event's name comes first.
            writeln!(
                self.file,
                r#"{{"event":"{event}",{}"#,
                &fields.to_string()[1..]
            )
            .unwrap();
            self.events += 1;
        }
    }
}
