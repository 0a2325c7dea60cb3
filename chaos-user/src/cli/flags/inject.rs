//! The flags of `pgchaos inject`: one for each key of `[[fault]]`.

use clap::Args;

use super::{AllowFlags, CommonFlags, TargetFlags, overrides, set_given};
use crate::experiment::{Plan, Refusal};

const SCHEDULE: &str = "Schedule";
const TRIGGER: &str = "Trigger";
const KIND: &str = "For some kinds";

#[derive(Args, Clone, Debug, Default)]
pub struct InjectFlags {
    /// reset, close, refuse, blackhole, stall, orphan, vanish, latency, bandwidth, loss, error,
    /// corrupt, kill, freeze, throttle, memory, terminate, restart, exhaust or command
    kind: String,
    /// When the fault is armed [default: 0s]
    #[arg(long, value_name = "TIME", help_heading = SCHEDULE)]
    at: Option<String>,
    /// How long it stays armed [default: 60s, or until the command ends]
    #[arg(long = "for", value_name = "TIME", help_heading = SCHEDULE)]
    lasts: Option<String>,
    /// Fire again at this interval; with a trigger, the least time between firings
    #[arg(long, value_name = "TIME", help_heading = SCHEDULE)]
    every: Option<String>,
    /// How long each firing of a lasting kind lasts [default: until the fault ends]
    #[arg(long, value_name = "TIME", help_heading = SCHEDULE)]
    hold: Option<String>,
    /// Fire at most so many times
    #[arg(long, value_name = "N", help_heading = SCHEDULE)]
    times: Option<String>,
    /// Let so many matches pass first
    #[arg(long, value_name = "N", help_heading = SCHEDULE)]
    skip: Option<String>,
    /// The chance for each connection or match, such as 0.3 or 30%
    #[arg(long, value_name = "CHANCE", help_heading = SCHEDULE)]
    probability: Option<String>,
    /// all, existing or new [default: all]
    #[arg(long, value_name = "WHICH", help_heading = SCHEDULE)]
    connections: Option<String>,
    /// now, request, connect, cancel, idle, before-statement, in-flight, after-statement,
    /// in-transaction, before-commit or after-commit [default: now]
    #[arg(long, value_name = "TRIGGER", help_heading = TRIGGER)]
    when: Option<String>,
    /// Only statements that contain this, case and spacing aside
    #[arg(long, value_name = "TEXT", help_heading = TRIGGER)]
    sql: Option<String>,
    /// Only this whole statement, literals aside
    #[arg(long, value_name = "SQL", help_heading = TRIGGER)]
    statement: Option<String>,
    /// Only when the statement touched at least so many rows
    #[arg(long, value_name = "N", help_heading = TRIGGER)]
    min_rows: Option<String>,
    /// Let so much of the reply through first, such as 4096 or 1MB
    #[arg(long, value_name = "SIZE", help_heading = TRIGGER)]
    after_bytes: Option<String>,
    /// blackhole, loss: both, request or reply [default: both]
    #[arg(long, value_name = "WAY", help_heading = KIND)]
    direction: Option<String>,
    /// latency: how late each reply is
    #[arg(long, value_name = "TIME", help_heading = KIND)]
    delay: Option<String>,
    /// latency: how much the delay varies
    #[arg(long, value_name = "TIME", help_heading = KIND)]
    jitter: Option<String>,
    /// bandwidth: such as 1MB/s or 8Mbit
    #[arg(long, value_name = "RATE", help_heading = KIND)]
    rate: Option<String>,
    /// loss: how many packets in a hundred are lost
    #[arg(long, value_name = "PERCENT", help_heading = KIND)]
    percent: Option<String>,
    /// error, on the database: the code [default: 57P01]
    #[arg(long, value_name = "CODE", help_heading = KIND)]
    sqlstate: Option<String>,
    /// error, on an HTTP service: the status, from 400 to 599 [default: 500]
    #[arg(long, value_name = "CODE", help_heading = KIND)]
    status: Option<String>,
    /// error: the text [default: Postgres's own for the code]
    #[arg(long, value_name = "TEXT", help_heading = KIND)]
    message: Option<String>,
    /// kill: by name or number [default: KILL]
    #[arg(long, value_name = "SIGNAL", help_heading = KIND, allow_negative_numbers = true)]
    signal: Option<String>,
    /// kill, freeze: hit whoever listens on this TCP port, in place of the target
    #[arg(long, value_name = "PORT", help_heading = KIND)]
    listener: Option<String>,
    /// throttle: the part of one processor that each agent keeps, such as 10%
    #[arg(long, value_name = "PERCENT", help_heading = KIND)]
    cpu: Option<String>,
    /// memory: such as 64MiB, or 50% of what is in use
    #[arg(long, value_name = "SIZE", help_heading = KIND)]
    limit: Option<String>,
    /// command, restart: the command to run, which is not given to a shell
    #[arg(long, value_name = "COMMAND", help_heading = KIND)]
    run: Option<String>,
    /// command: the command that undoes it
    #[arg(long, value_name = "COMMAND", help_heading = KIND)]
    undo: Option<String>,
    #[command(flatten)]
    common: CommonFlags,
    #[command(flatten)]
    pub target: TargetFlags,
    #[command(flatten)]
    allow: AllowFlags,
}

impl InjectFlags {
    pub fn plan(&self) -> Result<Plan, Refusal> {
        let mut overrides = overrides(&self.common, &self.target, &self.allow)?;
        overrides.set("fault.kind", &self.kind);
        let keys = [
            ("fault.at", &self.at),
            ("fault.for", &self.lasts),
            ("fault.every", &self.every),
            ("fault.hold", &self.hold),
            ("fault.times", &self.times),
            ("fault.skip", &self.skip),
            ("fault.probability", &self.probability),
            ("fault.connections", &self.connections),
            ("fault.when", &self.when),
            ("fault.sql", &self.sql),
            ("fault.statement", &self.statement),
            ("fault.min_rows", &self.min_rows),
            ("fault.after_bytes", &self.after_bytes),
            ("fault.direction", &self.direction),
            ("fault.delay", &self.delay),
            ("fault.jitter", &self.jitter),
            ("fault.rate", &self.rate),
            ("fault.percent", &self.percent),
            ("fault.sqlstate", &self.sqlstate),
            ("fault.message", &self.message),
            ("fault.status", &self.status),
            ("fault.service", &self.common.chosen_service()?),
            ("fault.signal", &self.signal),
            ("fault.listener", &self.listener),
            ("fault.cpu", &self.cpu),
            ("fault.limit", &self.limit),
            ("fault.run", &self.run),
            ("fault.undo", &self.undo),
        ];
        set_given(&mut overrides, &keys);
        overrides.injection()
    }
}
