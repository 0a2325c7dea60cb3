//! The experiments folder: the only place from which the daemon takes commands and SQL.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::error::{ApiError, Code};
use crate::experiment::Refusal;

const DEFAULT: &str = "/etc/pgchaos/experiments";
const EXTENSION: &str = ".toml";

/// It is read at each request, so a new file needs no restart.
#[derive(Clone, Serialize, Deserialize)]
pub struct Folder(PathBuf);

impl Folder {
    /// Only the default may be missing.
    pub fn open(given: Option<&Path>) -> Result<Self, Refusal> {
        let Some(given) = given else {
            return Ok(Self(DEFAULT.into()));
        };
        let path = given.canonicalize().ok().filter(|path| path.is_dir());
        let path =
            path.ok_or_else(|| Refusal(format!("there is no folder {}", given.display())))?;
        require_only_root_writes(&path).map_err(Refusal)?;
        Ok(Self(path))
    }

    /// Each file's name, without the extension, in order.
    pub fn names(&self) -> Vec<String> {
        let entries = self.0.read_dir().into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.path().is_file())
            .filter_map(|entry| entry.file_name().into_string().ok())
            .filter_map(|file| Some(file.strip_suffix(EXTENSION)?.to_owned()))
            .filter(|name| !name.is_empty() && !name.starts_with('.'))
            .sorted()
            .collect()
    }

    /// The file's own name, and its path. A name is only ever compared with the folder's listing.
    pub fn find(&self, written: &str) -> Result<Option<(String, PathBuf)>, ApiError> {
        if written.contains(['/', '\\']) || written.starts_with('.') {
            return Err(Code::Forbidden.because(
                "an experiment is given by its name, not by a path: only files directly in the \
                 daemon's experiments folder can be run",
            ));
        }
        let wanted = written.strip_suffix(EXTENSION).unwrap_or(written);
        let names = self.names();
        let is_alike = |name: &&String| name.replace('_', "-") == wanted.replace('_', "-");
        let exact = names.iter().find(|name| *name == wanted);
        let Some(name) = exact.or_else(|| names.iter().find(is_alike)) else {
            return Ok(None);
        };
        let path = self.0.join(format!("{name}{EXTENSION}"));
        let folder = self.0.canonicalize().unwrap_or_else(|_| self.0.clone());
        if !(path.canonicalize()).is_ok_and(|file| file.starts_with(&folder)) {
            let cause = format!("{name}{EXTENSION} is a link that leads out of the folder");
            return Err(Code::Forbidden.because(cause));
        }
        (require_only_root_writes(&folder).and_then(|()| require_only_root_writes(&path)))
            .map_err(|cause| Code::Forbidden.because(cause))?;
        Ok(Some((name.clone(), path)))
    }
}

fn require_only_root_writes(path: &Path) -> Result<(), String> {
    match path.metadata() {
        Ok(found) if found.mode() & 0o002 != 0 => Err(format!(
            "everyone can write to {}, and the daemon runs the commands that it finds there. \
             Mend that with `chmod o-w`.",
            path.display()
        )),
        _ => Ok(()),
    }
}
