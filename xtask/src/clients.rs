//! The linters of the daemon's clients: the Python package and the live page.

use anyhow::Result;

use crate::process::Run;
use crate::{drivers, paths};

pub const REQUIREMENTS: &str = "clients/python/requirements-dev.txt";
const PACKAGE: &str = "clients/python";
const PAGE: &str = "chaos-user/src/daemon/page";
const PAGE_RULES: &str = "tests/drivers/eslint.page.config.js";

pub fn lint() -> Result<()> {
    let ruff = drivers::ruff(PACKAGE);
    let mypy = drivers::mypy(PACKAGE);
    let eslint = drivers::eslint(PAGE)?
        .arg("--config")
        .arg(paths::workspace().join(PAGE_RULES))
        .run();
    ruff.and(mypy).and(eslint)
}
