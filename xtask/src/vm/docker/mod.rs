//! Docker and Compose for a guest. They are unpacked, since installing Docker starts its daemon.

mod images;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::debian;
use super::job::Additions;
use crate::paths;
use crate::process::Run;

const COMPOSE_V2: &str = "2.40.1";

pub fn fetch() -> Result<Additions> {
    let engine = engine()?;
    let variables = [
        ("PGCHAOS_TEST_DOCKER", engine.clone()),
        ("PGCHAOS_TEST_POSTGRES_IMAGE", images::postgres()?),
        ("PGCHAOS_TEST_PYTHON_IMAGE", images::python()?),
        // The client looks for `docker compose` there.
        ("DOCKER_CONFIG", compose_v2()?),
    ];
    Ok(Additions {
        search_path: Vec::from(["usr/bin", "usr/sbin", "sbin"].map(|it| engine.join(it))),
        variables: Vec::from(variables.map(|(name, path)| (name.into(), path.into()))),
        ..Additions::default()
    })
}

/// With Compose v1, and the parser of the AppArmor profile that Docker puts on its containers.
fn engine() -> Result<PathBuf> {
    paths::cached("docker-engine", |root| {
        eprintln!("xtask: unpacking Docker into {}", root.display());
        let mut packages = debian::with_missing_dependencies("docker-compose")?;
        packages
            .extend(["docker.io", "containerd", "docker-compose", "apparmor"].map(String::from));
        packages.sort();
        packages.dedup();
        debian::unpack(&packages, root)
    })
}

fn compose_v2() -> Result<PathBuf> {
    paths::cached(&format!("docker-compose-{COMPOSE_V2}"), |prefix| {
        eprintln!(
            "xtask: installing conda-forge's Compose into {}",
            prefix.display()
        );
        Command::new("micromamba")
            .args(["create", "--quiet", "--yes", "--no-deps"])
            .args(["--channel=conda-forge", "--prefix"])
            .arg(prefix)
            .arg(format!("docker-compose={COMPOSE_V2}"))
            .run()
            .context("the Docker suite needs micromamba on PATH, to install Compose v2")?;
        let plugins = prefix.join("cli-plugins");
        fs::create_dir_all(&plugins)?;
        Ok(symlink(
            "../bin/docker-compose",
            plugins.join("docker-compose"),
        )?)
    })
}
