//! Flags that stand for keys of the experiment file.
//!
//! Their values stay text here, and are read by the code that reads the file.

mod inject;
mod target;
#[cfg(test)]
mod tests;

use clap::Args;

pub use inject::InjectFlags;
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

#[derive(Args, Clone, Debug, Default)]
struct AllowFlags {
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

fn overrides(
    common: &CommonFlags,
    target: &TargetFlags,
    allow: &AllowFlags,
) -> Result<Overrides, Refusal> {
    let mut overrides = Overrides::default();
    overrides.probes = common.probes;
    overrides.allow = Allow {
        root_cgroup: allow.allow_root_cgroup,
        pid_1: allow.allow_pid_1,
        pgchaos: allow.allow_self,
        ssh_port: allow.allow_ssh_port,
        long_duration: allow.allow_long_duration,
    };
    let flags = [
        ("postgres.dsn", &common.dsn),
        ("postgres.port", &common.port),
        ("seed", &common.seed),
    ];
    set_given(&mut overrides, &flags);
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
