//! Holds each stage of `chaos-user` to importing only the stages before it in `lib.rs`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

pub fn check(sources: &Path) -> Result<()> {
    let list = fs::read_to_string(sources.join("lib.rs"))?;
    let declared = |line| str::strip_prefix(line, "mod ")?.strip_suffix(';');
    let stages: Vec<&str> = list.lines().filter_map(declared).collect();
    ensure!(stages.len() > 1, "lib.rs lists no stages");
    let mut breaches = Vec::new();
    for (index, stage) in stages.iter().enumerate() {
        for file in files_below(&sources.join(stage)) {
            let text = fs::read_to_string(&file)?;
            let mut barred: Vec<_> = (stages[index + 1..].iter())
                .map(|later| format!("crate::{later}::"))
                .collect();
            barred.extend((*stage != "kernel").then(|| "aya::".into()));
            let used = barred.iter().filter(|path| text.contains(*path));
            breaches.extend(used.map(|path| format!("{} uses {path}", file.display())));
        }
    }
    ensure!(
        breaches.is_empty(),
        "a stage may import only earlier ones, and only `kernel` aya:\n{}",
        breaches.join("\n")
    );
    Ok(())
}

fn files_below(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => (entries
            .flatten()
            .flat_map(|entry| files_below(&entry.path())))
        .collect(),
        Err(_) if path.extension().is_some_and(|it| it == "rs") => vec![path.to_owned()],
        Err(_) => Vec::new(),
    }
}
