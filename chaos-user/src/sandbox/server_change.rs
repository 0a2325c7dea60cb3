//! What a fault changes inside a database server. Undoing it takes SQL, so a helper does that.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

/// A stored format, as part of the undo journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServerChange {
    /// With its password. The journal is root's alone.
    pub dsn: String,
    /// The application name of the sessions that make the change, and the name of what they create.
    pub name: String,
    pub kind: ChangeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    Triggers,
    Demotion,
}

impl ServerChange {
    /// Blocks.
    pub(super) fn undo(&self) -> Result<()> {
        let mut helper = Command::new("/proc/self/exe");
        helper
            .arg0("pgchaos")
            .arg("undo-on-server")
            .process_group(0);
        helper.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut helper = (helper.stderr(Stdio::null()).spawn())
            .context("cannot start `pgchaos undo-on-server`")?;
        // On a pipe, since anyone can read a command line.
        (helper.stdin.take().context("no pipe")?).write_all(&serde_json::to_vec(self)?)?;
        let ended = helper.wait_with_output()?;
        let said = String::from_utf8_lossy(&ended.stdout);
        ensure!(ended.status.success(), "{} ({})", said.trim(), ended.status);
        Ok(())
    }
}
