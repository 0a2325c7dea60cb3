//! Flags that stand for keys of the experiment file.
//!
//! Their values stay text here, and are read by the code that reads the file.

mod inject;
mod output;
mod target;
#[cfg(test)]
mod tests;

use clap::Args;

pub use inject::InjectFlags;
pub use output::OutputFlags;
pub use target::TargetFlags;

use crate::experiment::{Allow, Overrides, Probes, Refusal};

#[derive(Args, Clone, Debug, Default)]
pub struct RunFlags {
    /// How long faults may run, such as 30s or 5m
    #[arg(long, value_name = "TIME")]
    duration: Option<String>,
    /// How long to watch before the first fault
    #[arg(long, value_name = "TIME")]
    baseline: Option<String>,
    /// The longest wait for recovery after rollback
    #[arg(long, value_name = "TIME")]
    settle: Option<String>,
    #[command(flatten)]
    common: CommonFlags,
    #[command(flatten)]
    pub target: TargetFlags,
    #[command(flatten)]
    allow: AllowFlags,
}

impl RunFlags {
    pub fn overrides(&self) -> Result<Overrides, Refusal> {
        self.common.require_named_services()?;
        let mut overrides = overrides(&self.common, &self.target, &self.allow)?;
        let timing = [
            ("duration", &self.duration),
            ("baseline", &self.baseline),
            ("settle", &self.settle),
        ];
        set_given(&mut overrides, &timing);
        Ok(overrides)
    }
}

/// Each cell sets its own timing.
#[derive(Args, Clone, Debug, Default)]
pub struct ExploreFlags {
    #[command(flatten)]
    common: CommonFlags,
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    allow: AllowFlags,
}

impl ExploreFlags {
    pub fn overrides(&self) -> Result<Overrides, Refusal> {
        self.common.require_named_services()?;
        overrides(&self.common, &self.target, &self.allow)
    }
}

#[derive(Args, Clone, Debug, Default)]
struct CommonFlags {
    /// The database, as a URL or as key=value pairs
    #[arg(long, value_name = "URL")]
    dsn: Option<String>,
    /// The port that the agents connect to [default: the dsn's, else 5432]
    #[arg(long)]
    port: Option<String>,
    /// Defines a service, or moves one of the file's: llm=api.example.com:443, or bus=6379 for any
    /// host. `inject` aims at it, and also takes HOST:PORT or PORT alone
    #[arg(long, value_name = "NAME=HOST:PORT")]
    service: Vec<String>,
    /// Repeats an earlier run's random choices [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<String>,
    /// Where triggers read the plaintext of a TLS connection
    #[arg(long, value_name = "WHERE", default_value = "auto")]
    probes: Probes,
    /// Record statements as they were sent, without masking their strings and numbers
    #[arg(long)]
    show_literals: bool,
}

impl CommonFlags {
    fn require_named_services(&self) -> Result<(), Refusal> {
        if self.service.iter().all(|value| value.contains('=')) {
            return Ok(());
        }
        Err(Refusal::new(
            "--service needs the name that the experiment's faults use, as in --service llm=127.0.0.1:8000",
        ))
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

fn overrides(
    common: &CommonFlags,
    target: &TargetFlags,
    allow: &AllowFlags,
) -> Result<Overrides, Refusal> {
    let mut overrides = Overrides::default();
    overrides.probes = common.probes;
    overrides.allow = allow.allow();
    let flags = [
        ("postgres.dsn", &common.dsn),
        ("postgres.port", &common.port),
        ("seed", &common.seed),
    ];
    set_given(&mut overrides, &flags);
    for (name, address) in common.service.iter().filter_map(|it| it.split_once('=')) {
        overrides.set_service(name.trim(), address);
    }
    if common.show_literals {
        overrides.set("show_literals", "true");
    }
    target.apply(&mut overrides)?;
    Ok(overrides)
}

fn set_given(overrides: &mut Overrides, flags: &[(&'static str, &Option<String>)]) {
    for (key, value) in flags {
        if let Some(value) = value {
            overrides.set(key, value);
        }
    }
}
