//! The licences that must travel with the program: its own, and those of the crates in it.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::paths;
use crate::process::{Run, cargo};

const NOTICES: [&str; 5] = ["licen", "unlicen", "copying", "copyright", "notice"];

pub fn own() -> Result<String> {
    let mit = fs::read_to_string(paths::workspace().join("LICENSE-MIT"))?;
    Ok(format!(
        "pgchaos is under the MIT licence, which follows, or at your choice under the\n\
         Apache License 2.0, which is in /usr/share/common-licenses/Apache-2.0.\n\
         The crates that are linked into it are in copyright-of-crates.\n\n{mit}"
    ))
}

/// Each crate with its licence's name, then each text once, under the crates that carry it.
pub fn of_crates() -> Result<String> {
    let mut listed = String::new();
    let mut texts: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for package in linked_crates()? {
        let field = |name| package[name].as_str().unwrap_or_default();
        let name = format!("{} {}", field("name"), field("version"));
        listed += &format!("{name}: {}\n", field("license"));
        let folder = Path::new(field("manifest_path")).parent();
        for entry in fs::read_dir(folder.context("a crate has no folder")?)?.flatten() {
            let file = entry.file_name().to_string_lossy().to_lowercase();
            if NOTICES.iter().any(|start| file.starts_with(start)) && entry.path().is_file() {
                let text = String::from_utf8_lossy(&fs::read(entry.path())?)
                    .trim()
                    .to_owned();
                texts.entry(text).or_default().push(name.clone());
            }
        }
    }
    let texts = texts.iter();
    listed.extend(texts.map(|(text, names)| format!("\n==== {}\n\n{text}\n", names.join(", "))));
    Ok(listed)
}

/// With all features, so that the crates inside the eBPF object count too.
fn linked_crates() -> Result<Vec<Value>> {
    let tree = cargo()
        .args(["tree", "--locked", "--all-features", "--prefix=none"])
        .args(["--package=chaos-user", "--package=chaos-ebpf"])
        .args(["--edges=normal,no-proc-macro"])
        .read()?;
    let linked: HashSet<Vec<&str>> = (tree.lines())
        .map(|line| line.split(' ').take(2).collect())
        .collect();
    let metadata = cargo()
        .args([
            "metadata",
            "--locked",
            "--all-features",
            "--format-version=1",
        ])
        .arg("--filter-platform=host-tuple")
        .read()?;
    let mut packages: Vec<Value> =
        serde_json::from_value(serde_json::from_str::<Value>(&metadata)?["packages"].take())?;
    packages.retain(|package| {
        let field = |name| package[name].as_str().unwrap_or_default();
        let version = format!("v{}", field("version"));
        !package["source"].is_null() && linked.contains(&vec![field("name"), &version])
    });
    Ok(packages)
}
