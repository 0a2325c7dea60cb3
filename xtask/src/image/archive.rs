//! An image of one layer, in the format of `docker save`, which containerd and Podman load too.

use std::path::{Path, absolute};

use anyhow::{Context, Result};
use serde_json::json;

use crate::deb::tree::Tree;
use crate::process::Run;

pub fn pack(files: &Tree, name: &str, entrypoint: &str, archive: &Path) -> Result<()> {
    let parts = Tree::create()?;
    // Whatever the umask was.
    (files.command("chmod").args(["-R", "u=rwX,go=rX", "."])).run()?;
    tar(files, &parts.place("layer.tar")?, &["."])?;
    let sum = parts.command("sha256sum").arg("layer.tar").read()?;
    let (digest, _) = sum.split_once(' ').context("sha256sum printed no sum")?;
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    let config = json!({
        "architecture": architecture,
        "os": "linux",
        "config": {"Entrypoint": [entrypoint], "Env": ["PATH=/usr/bin:/bin"], "WorkingDir": "/tmp"},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest}")]},
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);
    parts.write("config.json", &config.to_string())?;
    parts.write("manifest.json", &manifest.to_string())?;
    tar(
        &parts,
        archive,
        &["manifest.json", "config.json", "layer.tar"],
    )
}

/// The same files give the same archive, whoever packs them and when.
fn tar(tree: &Tree, archive: &Path, names: &[&str]) -> Result<()> {
    tree.command("tar")
        .args(["--create", "--sort=name", "--mtime=@0"])
        .args(["--owner=0", "--group=0", "--numeric-owner", "--file"])
        .arg(absolute(archive)?)
        .args(names)
        .run()
}
