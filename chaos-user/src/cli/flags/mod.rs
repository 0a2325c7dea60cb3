//! Flags that stand for keys of the experiment file.
//!
//! Their values stay text here, and are read by the code that reads the file.

mod inject;
mod judging;
mod keys;
mod output;
#[cfg(test)]
mod tests;

use clap::Args;

pub use inject::InjectFlags;
pub use output::OutputFlags;

use self::judging::JudgingFlags;
use self::keys::KeyFlags;
use crate::experiment::keys::Group;
use crate::experiment::{Allow, Overrides, Probes, Refusal};

#[derive(Args, Clone, Debug, Default)]
pub struct RunFlags {
    #[command(flatten)]
    timing: KeyFlags<{ Group::Timing as u8 }>,
    #[command(flatten)]
    judging: JudgingFlags,
    #[command(flatten)]
    common: CommonFlags,
}

impl RunFlags {
    pub fn overrides(&self) -> Result<Overrides, Refusal> {
        let mut overrides = self.common.overrides()?;
        self.timing.apply(&mut overrides);
        self.judging.apply(&mut overrides);
        Ok(overrides)
    }
}

#[derive(Args, Clone, Debug, Default)]
pub struct ExploreFlags {
    /// How long the work may take without a fault [default: 30s]
    #[arg(long, value_name = "TIME")]
    duration: Option<String>,
    /// The longest wait for recovery after a fault [default: 10s]
    #[arg(long, value_name = "TIME")]
    settle: Option<String>,
    #[command(flatten)]
    cells: KeyFlags<{ Group::Exploring as u8 }>,
    #[command(flatten)]
    judging: JudgingFlags,
    #[command(flatten)]
    common: CommonFlags,
}

impl ExploreFlags {
    pub fn overrides(&self) -> Result<Overrides, Refusal> {
        let mut overrides = self.common.overrides()?;
        overrides.set_value("duration", self.duration.clone());
        overrides.set_value("settle", self.settle.clone());
        self.cells.apply(&mut overrides);
        self.judging.apply(&mut overrides);
        Ok(overrides)
    }

    pub fn command(&self) -> &[String] {
        &self.common.command
    }
}

#[derive(Args, Clone, Debug, Default)]
pub struct CommonFlags {
    #[command(flatten)]
    database: KeyFlags<{ Group::Database as u8 }>,
    /// Defines a service, or moves one of the file's: llm=api.example.com:443, or bus=6379 for any
    /// host. `inject` aims at it, and also takes HOST:PORT or PORT alone
    #[arg(long, value_name = "NAME=HOST:PORT")]
    service: Vec<String>,
    #[command(flatten)]
    seed: KeyFlags<{ Group::Seed as u8 }>,
    /// Where triggers read the plaintext of a TLS connection
    #[arg(long, value_name = "WHERE", default_value = "auto")]
    probes: Probes,
    #[command(flatten)]
    recording: KeyFlags<{ Group::Recording as u8 }>,
    #[command(flatten)]
    target: KeyFlags<{ Group::Target as u8 }>,
    /// A command to start as the target
    #[arg(last = true, help_heading = "Target")]
    command: Vec<String>,
    #[command(flatten)]
    allow: AllowFlags,
}

impl CommonFlags {
    /// To lay over a file, whose faults call their services by name.
    pub fn overrides(&self) -> Result<Overrides, Refusal> {
        if self.service.iter().all(|value| value.contains('=')) {
            return self.without_file();
        }
        Err(Refusal::new(
            "--service needs the name that the experiment's faults use, as in --service llm=127.0.0.1:8000",
        ))
    }

    fn without_file(&self) -> Result<Overrides, Refusal> {
        let mut overrides = Overrides::default();
        overrides.probes = self.probes;
        overrides.allow = self.allow.allow();
        self.database.apply(&mut overrides);
        self.seed.apply(&mut overrides);
        self.recording.apply(&mut overrides);
        self.target.apply(&mut overrides);
        for (name, address) in self.service.iter().filter_map(|it| it.split_once('=')) {
            overrides.set_service(name.trim(), address);
        }
        let mut targets = Vec::from_iter(self.target.selectors().map(|key| format!("--{key}")));
        if !self.command.is_empty() {
            targets.push("-- COMMAND".into());
            overrides.set_value("target.command", &*self.command);
        }
        match &targets[..] {
            [first, second, ..] => Err(Refusal(format!(
                "{first} and {second} cannot both be given: a run has one kind of target"
            ))),
            _ => Ok(overrides),
        }
    }

    /// What `inject` aims at: the value that defines nothing, or else the one that is defined.
    fn chosen_service(&self) -> Result<Option<String>, Refusal> {
        let values = self.service.iter().map(String::as_str);
        let (defining, mut chosen): (Vec<_>, Vec<_>) = values.partition(|it| it.contains('='));
        if chosen.is_empty() {
            chosen.extend(defining.iter().filter_map(|it| Some(it.split_once('=')?.0)));
        }
        chosen.dedup();
        match chosen[..] {
            [] | [_] => Ok(chosen.pop().map(Into::into)),
            _ => Err(Refusal::new(
                "a fault is on one service: say which with one --service NAME, or use an experiment file for several faults",
            )),
        }
    }
}

#[derive(Args, Clone, Debug, Default)]
pub struct AllowFlags {
    /// Let the target be the root cgroup, which holds every process
    #[arg(long, help_heading = "Safety")]
    allow_root_cgroup: bool,
    /// Let the target be PID 1, the ancestor of every process
    #[arg(long, help_heading = "Safety")]
    allow_pid_1: bool,
    /// Let the target include pgchaos, whose own connections are still never hit
    #[arg(long, help_heading = "Safety")]
    allow_self: bool,
    /// Let the port be 22
    #[arg(long, help_heading = "Safety")]
    allow_ssh_port: bool,
    /// Let faults run for over an hour
    #[arg(long, help_heading = "Safety")]
    allow_long_duration: bool,
}

impl AllowFlags {
    pub fn allow(&self) -> Allow {
        Allow {
            root_cgroup: self.allow_root_cgroup,
            pid_1: self.allow_pid_1,
            pgchaos: self.allow_self,
            ssh_port: self.allow_ssh_port,
            long_duration: self.allow_long_duration,
        }
    }
}
