//! The job queues that the examples run on.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::drivers::Part;
use crate::process::Run;
use crate::{conda, drivers, paths, setup};

pub const FOLDER: &str = "examples/queues";
/// They share one environment, so their pins must agree.
const REQUIREMENTS: [&str; 3] = [
    "examples/queues/procrastinate/requirements.txt",
    "examples/queues/pgqueuer/requirements.txt",
    "examples/queues/dbos/requirements.txt",
];
/// The oldest that both pg-boss and graphile-worker accept.
const OLDEST_NODE: [u32; 2] = [22, 18];
const PINNED_NODE: &str = "22.22.3";

pub const NODE: Part = ("PGCHAOS_TEST_QUEUES_NODE", node_folder);

pub const PARTS: &[Part] = &[
    ("PGCHAOS_TEST_QUEUES_PYTHON", || {
        drivers::python(&REQUIREMENTS)
    }),
    ("PGCHAOS_TEST_PG_BOSS", || {
        drivers::node_modules("examples/queues/pg-boss")
    }),
    ("PGCHAOS_TEST_GRAPHILE_WORKER", || {
        drivers::node_modules("examples/queues/graphile-worker")
    }),
];

/// The folder of the host's `node`, or of conda-forge's where that is too old.
fn node_folder() -> Result<PathBuf> {
    let own = setup::program("node").filter(|node| is_new_enough(node));
    if let Some(folder) = own.as_deref().and_then(Path::parent) {
        return Ok(folder.into());
    }
    let prefix = paths::cached(&format!("nodejs-{PINNED_NODE}"), |prefix| {
        conda::create(
            prefix,
            &[&format!("nodejs={PINNED_NODE}")],
            "to run pg-boss and graphile-worker",
        )
        .context("there is no Node.js 22.18 or later on PATH")
    })?;
    Ok(prefix.join("bin"))
}

fn is_new_enough(node: &Path) -> bool {
    let version = Command::new(node).arg("--version").read();
    version.is_ok_and(|version| {
        let numbers = version.trim_start_matches('v').split('.');
        numbers
            .map_while(|it| it.parse::<u32>().ok())
            .ge(OLDEST_NODE)
    })
}
