//! Builds pgchaos and its tests, as the user.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::ebpf;
use crate::process::{Run, cargo};
use crate::setup::{self, needs};

/// The programs of one build, by the name of their cargo target.
pub struct Executables(HashMap<String, PathBuf>);

impl Executables {
    pub fn path(&self, name: &str) -> Result<&PathBuf> {
        (self.0.get(name)).with_context(|| format!("cargo built no program named {name}"))
    }
}

/// Builds `pgchaos`, and whatever else cargo's `flags` select.
pub fn build(flags: &[&str]) -> Result<Executables> {
    build_with(cargo(), flags)
}

pub fn build_with(mut cargo: Command, flags: &[&str]) -> Result<Executables> {
    setup::ensure(needs::BUILD)?;
    ebpf::build_if_stale()?;
    // Cargo picks features by the packages selected. Always selecting all of them lets every
    // task reuse the same compiled dependencies.
    let messages = cargo
        .args(["build", "--workspace", "--bin=pgchaos"])
        .arg("--message-format=json-render-diagnostics")
        .args(flags)
        .read()?;
    Ok(Executables(
        messages.lines().filter_map(executable).collect(),
    ))
}

fn executable(line: &str) -> Option<(String, PathBuf)> {
    let message: serde_json::Value = serde_json::from_str(line).ok()?;
    let target = &message["target"];
    // A binary's unit tests go by the same name as the binary.
    if target["kind"][0] != "test" && message["profile"]["test"] == true {
        return None;
    }
    Some((
        target["name"].as_str()?.into(),
        message["executable"].as_str()?.into(),
    ))
}
