//! The linters of the daemon's clients: the Python package and the live page.

use std::process::Command;

use anyhow::Result;

use crate::process::Run;
use crate::{drivers, paths};

pub const REQUIREMENTS: &str = "clients/python/requirements-dev.txt";
const PACKAGE: &str = "clients/python";
const PAGE: &str = "chaos-user/src/daemon/page";
const PAGE_RULES: &str = "tests/drivers/eslint.page.config.js";

pub fn lint() -> Result<()> {
    let ruff = drivers::ruff(PACKAGE);
    let mypy = Command::new(drivers::main_python()?.join("bin/mypy"))
        .args(["--no-error-summary", "--cache-dir"])
        .arg(paths::target()?.join("mypy"))
        .current_dir(paths::workspace().join(PACKAGE))
        .run();
    let eslint = drivers::eslint(PAGE)?
        .arg("--config")
        .arg(paths::workspace().join(PAGE_RULES))
        .run();
    ruff.and(mypy).and(eslint)
}
