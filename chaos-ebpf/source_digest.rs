//! The digest that ties the committed object to its sources, shared by `build.rs` and xtask.

use std::hash::Hasher;
use std::path::Path;
use std::{fs, io};

/// Where the digest is kept, relative to this crate's folder.
pub const FILE: &str = "object/sources.digest";

/// FNV is enough: this catches a forgotten rebuild, and CI compares the object itself.
pub fn compute(crate_dir: &Path) -> io::Result<String> {
    let mut names = Vec::new();
    list_sources(crate_dir, "src", &mut names)?;
    names.sort();

    let mut hasher = fnv::FnvHasher::default();
    for name in names {
        // Git may check the same commit out with either line ending.
        let text = fs::read_to_string(crate_dir.join(&name))?.replace("\r\n", "\n");
        hasher.write(format!("{name}\0{text}\0").as_bytes());
    }
    Ok(format!("{:016x}", hasher.finish()))
}

pub fn is_current(crate_dir: &Path) -> io::Result<bool> {
    match fs::read_to_string(crate_dir.join(FILE)) {
        Ok(recorded) => Ok(recorded.trim() == compute(crate_dir)?),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}

/// Tests never reach the object, and hidden files are editors' locks and backups.
fn list_sources(crate_dir: &Path, folder: &str, names: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(crate_dir.join(folder))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name == "tests" || name == "tests.rs" || name.starts_with('.') {
            continue;
        }
        let relative = format!("{folder}/{name}");
        if entry.path().is_dir() {
            list_sources(crate_dir, &relative, names)?;
        } else if name.ends_with(".rs") {
            names.push(relative);
        }
    }
    Ok(())
}
