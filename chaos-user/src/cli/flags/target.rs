//! The flags that stand for `[target]`.

use clap::Args;

use super::set_given;
use crate::experiment::{Overrides, Refusal};

const HEADING: &str = "Target";

#[derive(Args, Clone, Debug, Default)]
pub struct TargetFlags {
    /// Cgroups, with their descendants
    #[arg(long, value_name = "PATH", value_delimiter = ',', help_heading = HEADING)]
    cgroup: Vec<String>,
    /// Processes by id, with their children
    #[arg(long, value_delimiter = ',', help_heading = HEADING)]
    pid: Vec<String>,
    /// Processes by name or glob
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = HEADING)]
    process: Vec<String>,
    /// systemd units by name or glob
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = HEADING)]
    unit: Vec<String>,
    /// Docker or Podman containers by name, id or glob
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = HEADING)]
    container: Vec<String>,
    /// How many of the agents are hit, such as 50% or 2 [default: all]
    #[arg(long, value_name = "AMOUNT", help_heading = HEADING)]
    share: Option<String>,
    /// How many copies of the command to start [default: 1]
    #[arg(long, value_name = "N", help_heading = HEADING)]
    count: Option<String>,
    /// Start the command again whenever it exits
    #[arg(long, value_name = "BOOL", help_heading = HEADING)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    restart: Option<String>,
    /// A command to start as the target
    #[arg(last = true, help_heading = HEADING)]
    pub command: Vec<String>,
}

impl TargetFlags {
    pub(super) fn apply(&self, overrides: &mut Overrides) -> Result<(), Refusal> {
        // `--pid "$(pgrep worker)"` gives ids on lines of their own.
        let pids = self
            .pid
            .iter()
            .flat_map(|pids| pids.trim().split(char::is_whitespace));
        let pids: Vec<_> = pids.map(str::to_owned).collect();
        let selectors = [
            ("--cgroup", "target.cgroup", &self.cgroup),
            ("--pid", "target.pid", &pids),
            ("--process", "target.process", &self.process),
            ("--unit", "target.unit", &self.unit),
            ("--container", "target.container", &self.container),
            ("-- COMMAND", "target.command", &self.command),
        ];
        let mut given = selectors.iter().filter(|(.., values)| !values.is_empty());
        match (given.next(), given.next()) {
            (Some((first, ..)), Some((second, ..))) => {
                return Err(Refusal(format!(
                    "{first} and {second} cannot both be given: a run has one kind of target"
                )));
            }
            (Some((_, key, values)), None) => overrides.set_list(key, values),
            _ => {}
        }
        let options = [
            ("target.share", &self.share),
            ("target.count", &self.count),
            ("target.restart", &self.restart),
        ];
        set_given(overrides, &options);
        Ok(())
    }
}
