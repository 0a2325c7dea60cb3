//! A run's snapshots of its database: kept if it is a reference, and else compared.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::Comparing;
use crate::checks::RunState;
use crate::experiment::{Dsn, Plan};
use crate::history::Event;
use crate::observe::Snapshot;

/// A reference's snapshots: before the agents start, at the work's end, and after a second run.
pub(super) const START: &str = "start";
pub(super) const END: &str = "end";
pub(super) const AGAIN: &str = "again";

#[derive(Clone, Copy)]
pub struct Snapshots<'run> {
    pub plan: &'run Plan,
    pub comparing: &'run Comparing,
    pub dsn: Option<&'run Dsn>,
}

impl<'run> Snapshots<'run> {
    /// Only the first reference takes one.
    pub async fn take_at_the_start(self) -> Result<()> {
        if let Comparing::Reference {
            folder,
            course: None,
            ..
        } = self.comparing
        {
            self.take(&[], folder.join(START)).await?;
        }
        Ok(())
    }

    /// Gives what it adds to the history.
    pub fn take_at_the_end(self, run: &RunState) -> impl Future<Output = Vec<Event>> + use<'run> {
        let (agents, id) = (run.names_of_agents(), run.id.clone());
        let name = run.ran_again.map_or(END, |_| AGAIN);
        async move {
            self.keep_or_compare(&agents, name, &id)
                .await
                .unwrap_or_else(|error| {
                    let why = format!("the data could not be compared: {error:#}");
                    vec![Event::Unfinished { why }]
                })
        }
    }

    async fn keep_or_compare(
        self,
        agents: &[String],
        name: &str,
        run_id: &str,
    ) -> Result<Vec<Event>> {
        match self.comparing {
            Comparing::Alone | Comparing::Test => Ok(Vec::new()),
            Comparing::Reference { folder, .. } => {
                self.take(agents, folder.join(name)).await?;
                Ok(Vec::new())
            }
            Comparing::With(references) => {
                let folder = references.folder.join(run_id);
                let after = self.take(agents, folder.clone()).await;
                let (expected, show_literals) = (references.data.clone(), self.plan.show_literals);
                let compare = move || {
                    let comparison = after.and_then(|it| expected.compare(&it, show_literals));
                    let _else_it_goes_with_its_parent = std::fs::remove_dir_all(folder);
                    comparison
                };
                let comparison = tokio::task::spawn_blocking(compare).await??;
                Ok(vec![Event::Compared { comparison }])
            }
        }
    }

    async fn take(self, agents: &[String], folder: PathBuf) -> Result<Snapshot> {
        let dsn = self.dsn.context("there is no database to read")?;
        std::fs::create_dir(&folder)
            .with_context(|| format!("cannot make {}", folder.display()))?;
        let host = nix::sys::utsname::uname()?
            .nodename()
            .to_string_lossy()
            .into_owned();
        let agents = [agents, &[host]].concat();
        Snapshot::take(dsn, self.plan.ignored(), &agents, &folder).await
    }
}
