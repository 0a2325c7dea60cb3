//! Where the checkout, its build products and the downloads live.

use std::env;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Asked at run time, because a copied `target` folder holds an xtask compiled elsewhere.
pub fn workspace() -> PathBuf {
    let mut folder = env::var_os("CARGO_MANIFEST_DIR")
        .map_or_else(|| env!("CARGO_MANIFEST_DIR").into(), PathBuf::from);
    folder.pop();
    folder
}

/// Cargo's target folder, wherever it was configured to be: xtask itself is `PROFILE/xtask` in it.
pub fn target() -> Result<PathBuf> {
    let xtask = env::current_exe()?;
    let folder = xtask.ancestors().nth(2);
    Ok(folder.context("xtask is not in a target folder")?.into())
}

/// The folder `name` in the cache, which `fill` makes if no earlier call has completed it.
///
/// Several checkouts share the cache, so one fills an entry while the others wait.
pub fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = cache()?.join(name);
    let _lock = lock(name)?;
    let complete = folder.join(".complete");
    if !complete.exists() {
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fill(&folder)?;
        File::create(complete)?;
    }
    Ok(folder)
}

/// Keeps other xtasks away from `name` until the file is dropped.
pub fn lock(name: &str) -> Result<File> {
    let file = File::create(cache()?.join(format!("{name}.lock")))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            eprintln!("xtask: waiting for another xtask to finish with {name}");
            file.lock()?;
        }
        other => other?,
    }
    Ok(file)
}

pub fn cache() -> Result<PathBuf> {
    let folder = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|folder| folder.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("there is no folder for the cache; set HOME or XDG_CACHE_HOME")?
        .join("pgchaos");
    fs::create_dir_all(&folder).with_context(|| format!("creating {}", folder.display()))?;
    Ok(folder)
}

/// The folders that cargo unpacks downloaded crates into, one for each registry.
pub fn registry_sources() -> Vec<PathBuf> {
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo_home = cargo_home.or_else(|| Some(env::home_dir()?.join(".cargo")));
    let entries = cargo_home.and_then(|home| fs::read_dir(home.join("registry/src")).ok());
    let entries = entries.into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).collect()
}

/// PATH with `folder` in front.
pub fn search_path_with(folder: &Path) -> Result<std::ffi::OsString> {
    let rest = env::var_os("PATH").unwrap_or_default();
    let folders = std::iter::once(folder.to_owned()).chain(env::split_paths(&rest));
    Ok(env::join_paths(folders)?)
}
