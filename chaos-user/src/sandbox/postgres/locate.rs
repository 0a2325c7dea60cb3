//! Finding the server's programs, which most distributions keep off PATH.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

const USUAL_FOLDERS: [&str; 9] = [
    "/usr/lib/postgresql/*/bin",  // Debian, Ubuntu
    "/usr/pgsql-*/bin",           // RHEL with the PGDG packages
    "/usr/lib/postgresql*/bin",   // SUSE
    "/usr/lib64/postgresql*/bin", // Gentoo
    "/usr/libexec/postgresql*",   // Alpine
    "/opt/pgsql-*/bin",           // Arch's older versions
    "/usr/local/pgsql/bin",       // built from source
    "/usr/local/bin",
    "/usr/bin", // Arch, Fedora, RHEL
];

/// The folder that holds `postgres` and `initdb`, and their version.
pub fn find_postgres() -> Result<(PathBuf, String)> {
    if let Some(folder) = std::env::var_os("PGCHAOS_PG_BIN").filter(|folder| !folder.is_empty()) {
        let folder = std::path::absolute(folder)?;
        let version = version_in(&folder)
            .context("PGCHAOS_PG_BIN must name the folder that holds `postgres` and `initdb`")?;
        return Ok((folder, version));
    }
    let on_path = which::which_all("initdb").into_iter().flatten();
    // A link on PATH leads to the real installation, where the two programs are side by side.
    let on_path =
        on_path.filter_map(|initdb| Some(initdb.canonicalize().ok()?.parent()?.to_owned()));
    let usual = || {
        let folders = USUAL_FOLDERS.into_iter().flat_map(glob::glob).flatten();
        let folders = folders.flatten().chain(from_pg_config());
        newest(folders.filter_map(with_version))
    };
    let found = on_path.filter_map(with_version).next().or_else(usual);
    found.context(
        "no Postgres server is installed. Install one (`apt install postgresql`, `dnf install \
         postgresql-server`), or name the folder of `initdb` in PGCHAOS_PG_BIN",
    )
}

fn newest(found: impl Iterator<Item = (PathBuf, String)>) -> Option<(PathBuf, String)> {
    found.min_by_key(|(_, version)| {
        // "18beta1" is 18, and comes before 18.0.
        let leading = |part: &str| part.split(char::is_alphabetic).next()?.parse::<u32>().ok();
        Reverse(version.split('.').map_while(leading).collect::<Vec<_>>())
    })
}

fn with_version(folder: PathBuf) -> Option<(PathBuf, String)> {
    version_in(&folder).ok().map(|version| (folder, version))
}

fn version_in(folder: &Path) -> Result<String> {
    let (initdb, postgres) = (folder.join("initdb"), folder.join("postgres"));
    ensure!(initdb.is_file(), "{} has no initdb", folder.display());
    // For example "postgres (PostgreSQL) 15.8 (Debian 15.8-0+deb12u1)".
    printed(&postgres, "--version")
        .and_then(|banner| Some(banner.split_whitespace().nth(2)?.to_owned()))
        .with_context(|| format!("`{} --version` failed", postgres.display()))
}

fn from_pg_config() -> Option<PathBuf> {
    printed(Path::new("pg_config"), "--bindir").map(|folder| folder.trim().into())
}

fn printed(program: &Path, flag: &str) -> Option<String> {
    // `output` gives it no standard input.
    let output = Command::new(program).arg(flag).output().ok()?;
    let text = String::from_utf8(output.stdout).ok();
    text.filter(|_| output.status.success())
}

#[test]
fn versions_compare_as_numbers() {
    let pick = |versions: &[&str]| {
        let found = versions.iter().map(|&it| (PathBuf::new(), it.into()));
        newest(found).unwrap().1
    };
    assert_eq!(pick(&["9.6.24", "15.9", "15.10"]), "15.10");
    assert_eq!(pick(&["17.2", "18beta1"]), "18beta1");
    assert_eq!(pick(&["18beta1", "18.0"]), "18.0");
}
