//! What the cycles covered, and which of them failed.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Instant;

use crate::cycle::Outcome;
use crate::plan::Plan;

const CYCLES_BETWEEN_REPORTS: u64 = 50;

pub struct Tally {
    began: Instant,
    wanted: u64,
    passed: u64,
    failed: Vec<u64>,
    counts: BTreeMap<&'static str, BTreeMap<String, usize>>,
}

impl Tally {
    pub fn begin(wanted: u64) -> Self {
        Self {
            began: Instant::now(),
            wanted,
            passed: 0,
            failed: Vec::new(),
            counts: BTreeMap::new(),
        }
    }

    pub fn pass(&mut self, plan: &Plan, outcome: &Outcome) {
        self.passed += 1;
        self.add("blows", &format!("{:?}", plan.blow), 1);
        self.add("servers", &format!("{:?}", plan.server), 1);
        self.add("targets", &format!("{:?}", plan.target), 1);
        self.add("struck", outcome.phase, 1);
        self.add("sweeps", "by the next start", outcome.was_swept.into());
        self.add("transfers", "in all", outcome.transfers);
        self.add("transfers", "by bystanders", outcome.bystanders_transfers);
        for fault in &plan.faults {
            self.add("faults", fault.kind, 1);
            self.add("triggers", fault.when, 1);
        }
        if self.passed.is_multiple_of(CYCLES_BETWEEN_REPORTS) && self.passed < self.wanted {
            self.report();
        }
    }

    pub fn fail(&mut self, plan: &Plan) {
        self.failed.push(plan.seed);
        println!("FAILED: {plan:?}");
    }

    pub fn conclude(self, flags: &str) -> ExitCode {
        for (topic, counts) in &self.counts {
            let counts = counts
                .iter()
                .map(|(name, count)| format!("{name}: {count}"));
            println!("  {topic:<10} {}", counts.collect::<Vec<_>>().join("; "));
        }
        self.report();
        for seed in &self.failed {
            println!("to replay: cargo xtask soak --cycles 1 --seed {seed}{flags}");
        }
        u8::from(self.passed != self.wanted).into()
    }

    fn add(&mut self, topic: &'static str, name: &str, count: usize) {
        let counts = self.counts.entry(topic).or_default();
        *counts.entry(name.into()).or_default() += count;
    }

    fn report(&self) {
        let (passed, failed) = (self.passed, self.failed.len());
        let seconds = self.began.elapsed().as_secs();
        println!("{passed} passed, {failed} failed, in {seconds} s");
    }
}
