//! A package's files, laid out in a folder as they will be installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::paths;
use crate::process::Run;

pub struct Tree(TempDir);

impl Tree {
    /// In the target folder, as the program is run from it, which /tmp may forbid.
    pub fn create() -> Result<Self> {
        Ok(Self(TempDir::with_prefix_in("deb-", paths::target()?)?))
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// The full path of `name`, with the folders above it made.
    pub fn place(&self, name: &str) -> Result<PathBuf> {
        let path = self.root().join(name);
        fs::create_dir_all(path.parent().unwrap_or(self.root()))?;
        Ok(path)
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.place(name)?, text)?)
    }

    /// `from` is a file or a folder of the workspace.
    pub fn copy(&self, from: &str, name: &str) -> Result<()> {
        Command::new("cp")
            .args(["--recursive", "--dereference", "--no-target-directory"])
            .args([paths::workspace().join(from), self.place(name)?])
            .run()
    }

    /// Runs a program in the tree's root.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.root());
        command
    }
}
