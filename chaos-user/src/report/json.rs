//! `report.json`. This is a stored format: add to it, rename nothing.

use std::path::PathBuf;

use itertools::Itertools;
use serde::Serialize;

use super::harm_rank;
use crate::checks::{CheckResult, Finding, Reconnects, RunState, Victim, judge};
use crate::experiment::Selector;
use crate::history::{FORMAT, HealthState, Verdict};

#[derive(Debug, Serialize)]
pub struct Report {
    pub format: u32,
    pub verdict: Verdict,
    pub exit: u8,
    pub name: String,
    pub hypothesis: Option<String>,
    pub run: String,
    pub seed: u64,
    pub kernel: String,
    pub started: String,
    pub seconds: f64,
    pub aborted: Option<String>,
    pub faults: Vec<FaultReport>,
    pub agents: Vec<AgentReport>,
    pub reconnects: Reconnects,
    pub findings: Vec<Finding>,
    pub checks: Vec<CheckResult>,
    pub notes: Vec<String>,
    pub doubts: Vec<String>,
    pub errors: Vec<String>,
    /// What a finding's source file is relative to.
    #[serde(skip)]
    pub folder: PathBuf,
    /// The node id of the one test that ran.
    #[serde(skip)]
    pub test: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct FaultReport {
    pub kind: &'static str,
    pub service: String,
    pub description: String,
    /// Sweeps or pulses that hit something; with a trigger, connections.
    pub fired: u64,
    pub hits: u64,
    /// The hits that were on a connection.
    pub connections: u64,
    /// What a `kill` or a `restart` hit.
    pub victims: Vec<Victim>,
    /// Such as `fired 10 times, on 40 connections`.
    pub outcome: String,
}

#[derive(Debug, Serialize)]
pub struct AgentReport {
    pub name: String,
    pub chosen: bool,
    pub hits: u64,
    pub health: Option<HealthState>,
}

impl FaultReport {
    /// Such as `reset every 200ms: fired 10 times, on 40 connections`.
    pub fn firings(&self) -> String {
        format!("{}: {}", self.description, self.outcome)
    }
}

impl Report {
    /// In the order of the checks.
    pub fn findings_by_kind(&self) -> impl Iterator<Item = &[Finding]> {
        self.findings.chunk_by(|a, b| a.kind == b.kind)
    }

    /// The same, with the most harmful kind first.
    pub fn findings_by_harm(&self) -> Vec<&[Finding]> {
        let kinds = self.findings_by_kind();
        kinds
            .sorted_by_key(|alike| harm_rank(alike[0].kind))
            .collect()
    }

    pub fn of(run_state: &RunState) -> Self {
        let (plan, judgement) = (&run_state.plan, judge(run_state));
        let faults = plan.faults.iter().zip(&run_state.faults).enumerate();
        let faults = faults.map(|(index, (fault, state))| FaultReport {
            kind: fault.kind.name(),
            service: fault.service.clone(),
            description: fault.to_string(),
            fired: state.firings.len() as u64,
            hits: state.hits,
            connections: state.connections,
            victims: state.victims.clone(),
            outcome: super::outcome::outcome(run_state, index),
        });
        let agents = run_state.agents.iter().map(|(name, agent)| AgentReport {
            name: name.clone(),
            chosen: agent.chosen,
            hits: agent.hits,
            health: agent.health,
        });
        let started = match &plan.target.selector {
            Selector::Command(started) => Some(started),
            _ => None,
        };
        Self {
            format: FORMAT,
            verdict: judgement.verdict,
            exit: judgement.exit,
            name: plan.name.clone(),
            hypothesis: plan.hypothesis.clone(),
            run: run_state.id.clone(),
            seed: plan.seed,
            kernel: run_state.kernel.clone(),
            started: run_state.started.clone(),
            seconds: run_state.now,
            aborted: run_state.aborted.clone(),
            faults: faults.collect(),
            agents: agents.collect(),
            reconnects: judgement.reconnects,
            findings: judgement.findings,
            checks: judgement.checks,
            notes: judgement.notes,
            doubts: judgement.doubts,
            errors: run_state.failures.clone(),
            folder: started.map_or(&plan.folder, |it| &it.folder).clone(),
            test: started.and_then(|it| it.test.clone()),
        }
    }
}

/// The cures of these findings, each once.
pub fn cures(findings: &[Finding]) -> Vec<&'static str> {
    findings.iter().map(|it| it.cure).unique().collect()
}
