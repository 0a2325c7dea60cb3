//! The drivers and the second Postgres of the end-to-end tests.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};

use crate::process::Run;
use crate::setup::{self, needs};
use crate::{clients, conda, failovers, paths, programs, queues};

const FOLDER: &str = "tests/drivers";
const HOOKS: &str = "chaos-user/hooks";
const REQUIREMENTS: &str = "tests/drivers/requirements.txt";
const OLD_REQUIREMENTS: &str = "tests/drivers/requirements-old.txt";
const NEWEST_POSTGRES: &str = "18.6";

/// Gives the variables through which the tests find each folder.
pub fn install() -> Result<[(&'static str, PathBuf); 3]> {
    setup::ensure(needs::DRIVERS)?;
    Ok([
        ("PGCHAOS_TEST_PYTHON", main_python()?),
        ("PGCHAOS_TEST_OLD_PYTHON", python(&[OLD_REQUIREMENTS])?),
        ("PGCHAOS_TEST_NODE_MODULES", node_modules(FOLDER)?),
    ])
}

/// The variable through which the tests find a folder, and what installs that folder.
pub type Part = (&'static str, fn() -> Result<PathBuf>);

/// Installs side by side, since the parts mostly wait for downloads.
pub fn install_parts(lists: &[&[Part]]) -> Result<Vec<(&'static str, PathBuf)>> {
    let parts = lists.concat().into_iter();
    let started = parts.map(|(variable, install)| (variable, thread::spawn(install)));
    let mut installed = Vec::new();
    for (variable, thread) in started.collect::<Vec<_>>() {
        let folder = thread.join().unwrap_or_else(|panic| resume_unwind(panic));
        installed.push(folder.map(|folder| (variable, folder)));
    }
    installed.into_iter().collect()
}

pub fn lint() -> Result<()> {
    for folder in [FOLDER, queues::FOLDER, programs::FOLDER, failovers::FOLDER] {
        ruff(folder)?;
        eslint(folder)?.run()?;
    }
    mypy(failovers::FOLDER)?;
    ruff(programs::SHOPS)?;
    ruff("examples/compose")?;
    ruff(HOOKS)?;
    mypy(HOOKS)?;
    eslint(HOOKS)?.run()
}

pub fn ruff(folder: &str) -> Result<()> {
    let ruff = main_python()?.join("bin/ruff");
    for task in [&["check"][..], &["format", "--check"]] {
        Command::new(&ruff)
            .args(task)
            .args(["--quiet", "--no-cache"])
            .current_dir(paths::workspace().join(folder))
            .run()?;
    }
    Ok(())
}

pub fn mypy(folder: &str) -> Result<()> {
    Command::new(main_python()?.join("bin/mypy"))
        .args(["--no-error-summary", "--cache-dir"])
        .arg(paths::target()?.join("mypy"))
        .current_dir(paths::workspace().join(folder))
        .run()
}

pub fn eslint(folder: &str) -> Result<Command> {
    let modules = node_modules(FOLDER)?;
    let mut eslint = Command::new(modules.join(".bin/eslint"));
    eslint
        .args(["--ignore-pattern=**/.venv", "--ignore-pattern=*/source"])
        .env("NODE_PATH", &modules)
        .current_dir(paths::workspace().join(folder));
    Ok(eslint)
}

/// The drivers, the linters, and what the Python client is tested with.
pub fn main_python() -> Result<PathBuf> {
    python(&[REQUIREMENTS, clients::REQUIREMENTS])
}

/// A cache entry that is made anew when the files that pin its versions change.
fn pinned_by(
    files: &[&str],
    kind: &str,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let mut digest = DefaultHasher::new();
    for file in files {
        fs::read(paths::workspace().join(file))?.hash(&mut digest);
    }
    paths::cached(&format!("{kind}-{:016x}", digest.finish()), |folder| {
        let files = files.join(", ");
        eprintln!("xtask: installing {files} into {}", folder.display());
        fill(folder)
    })
}

/// A virtual environment. Paths are relative to the workspace.
pub fn python(requirements: &[&str]) -> Result<PathBuf> {
    setup::ensure(needs::PYTHON)?;
    pinned_by(requirements, "python", |folder| {
        make_venv(folder, requirements)
    })
}

/// The environment of the workspace's folder `example`. It holds, as `source`, the source
/// distribution that the example's `sdist.txt` pins.
pub fn python_with_source(example: &str) -> Result<PathBuf> {
    setup::ensure(needs::PYTHON)?;
    let [requirements, sdist] = ["requirements", "sdist"].map(|it| format!("{example}/{it}.txt"));
    pinned_by(&[&requirements, &sdist], "python", |folder| {
        make_venv(folder, &[&requirements])?;
        let pin = fs::read_to_string(paths::workspace().join(&sdist))?;
        let (name, _) = pin.split_once("==").context("sdist.txt pins no version")?;
        let (archives, source) = (folder.join("sdist"), folder.join("source"));
        pip(folder, "download")
            .args(["--no-deps", "--no-binary", name, pin.trim(), "--dest"])
            .arg(&archives)
            .run()?;
        let archive = fs::read_dir(archives)?
            .next()
            .context("pip gave no sdist")??;
        fs::create_dir(&source)?;
        Command::new("tar")
            .args(["--extract", "--strip-components=1", "--file"])
            .arg(archive.path())
            .current_dir(source)
            .run()
    })
}

fn make_venv(folder: &Path, requirements: &[&str]) -> Result<()> {
    Command::new("python3")
        .args(["-m", "venv"])
        .arg(folder)
        .run()?;
    pip(folder, "install")
        .args(requirements.iter().flat_map(|file| ["--requirement", file]))
        .run()
}

fn pip(environment: &Path, task: &str) -> Command {
    let mut pip = Command::new(environment.join("bin/pip"));
    pip.args([task, "--quiet", "--disable-pip-version-check"])
        .current_dir(paths::workspace());
    pip
}

/// What the lock file in the workspace's folder `package` pins.
pub fn node_modules(package: &str) -> Result<PathBuf> {
    setup::ensure(needs::NODE)?;
    let lock = format!("{package}/package-lock.json");
    let folder = pinned_by(&[&lock], "node", |folder| {
        fs::create_dir_all(folder)?;
        for file in ["package.json", "package-lock.json"] {
            fs::copy(
                paths::workspace().join(package).join(file),
                folder.join(file),
            )?;
        }
        // npm would warn of the host's Node.js, which need not be the one that runs the package.
        let flags = [
            "ci",
            "--ignore-scripts",
            "--no-audit",
            "--no-fund",
            "--loglevel=error",
        ];
        Command::new("npm").args(flags).current_dir(folder).run()
    })?;
    Ok(folder.join("node_modules"))
}

/// Not in the cache: the server runs as `nobody`, who cannot enter a private home, and conda-forge's
/// build cannot be moved.
pub fn newest_postgres() -> Result<PathBuf> {
    let _lock = paths::lock("newest-postgres")?;
    let user = fs::metadata("/proc/self")?.uid();
    let own = PathBuf::from(format!("/var/tmp/pgchaos-tests-{user}"));
    fs::create_dir_all(&own)?;
    let owner = own.symlink_metadata()?.uid();
    ensure!(owner == user, "{} is another user's", own.display());

    let prefix = own.join(format!("postgresql-{NEWEST_POSTGRES}"));
    let complete = prefix.join(".complete");
    if !complete.exists() {
        let _ = fs::remove_dir_all(&prefix);
        conda::create(
            &prefix,
            &[&format!("postgresql={NEWEST_POSTGRES}")],
            "to test against it",
        )?;
        fs::write(complete, "")?;
    }
    Ok(prefix)
}
