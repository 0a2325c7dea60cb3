//! The flags that say how a run starts, and what must be true at its end.

use clap::Args;
use serde_json::json;

use super::keys::KeyFlags;
use crate::experiment::Overrides;
use crate::experiment::keys::Group;

#[derive(Args, Clone, Debug, Default)]
pub struct JudgingFlags {
    /// Prepares the database: a file that ends in .sql, or else a command
    #[arg(long, value_name = "FILE.sql|COMMAND")]
    setup: Option<String>,
    /// Drives the command, which is a server; both get a free port in PORT
    #[arg(long, value_name = "COMMAND")]
    load: Option<String>,
    /// With --load: what must answer first [default: the server listens]
    #[arg(long, value_name = "PORT|URL")]
    ready: Option<String>,
    /// Your own invariant: a command that must exit 0 once the work is at rest
    #[arg(long, value_name = "COMMAND", help_heading = "Judging")]
    check: Option<String>,
    #[command(flatten)]
    compare: KeyFlags<{ Group::Comparing as u8 }>,
}

impl JudgingFlags {
    pub fn apply(&self, overrides: &mut Overrides) {
        let setup = self.setup.as_deref().map(|setup| {
            // A flag's path starts in the current folder, wherever the experiment file is.
            let path = std::path::absolute(setup).unwrap_or_default();
            let is_sql = setup.to_lowercase().ends_with(".sql");
            // `psql -f schema.sql` ends like a path too.
            if is_sql && (path.exists() || !setup.contains(' ')) {
                json!(path.to_string_lossy())
            } else {
                json!({ "command": setup })
            }
        });
        overrides.set_by("--setup", ("postgres", "setup"), &json!(setup));
        overrides.set_by("--check", ("expect", "command"), &json!(self.check));
        overrides.set_by("--load", ("load", "command"), &json!(self.load));
        overrides.set_by("--ready", ("load", "ready"), &json!(self.ready));
        self.compare.apply(overrides);
    }
}
