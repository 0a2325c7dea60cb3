//! Calling pgchaos, apart from every other pgchaos on the host.

use std::ffi::OsStr;
use std::fs;
use std::io::{Seek, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::{Ended, Place, Run, host};

/// A working folder, with a runtime folder and a stop file of its own.
pub struct Pgchaos {
    folder: TempDir,
    /// For a copy of the binary that an unprivileged user can reach.
    binary: PathBuf,
}

impl Pgchaos {
    pub fn create() -> Self {
        host::require_root();
        Self {
            folder: host::scratch_folder(),
            binary: host::pgchaos_binary().canonicalize().unwrap(),
        }
    }

    /// In a copy of this folder of `examples`, with the packages that xtask named in `variable`.
    pub fn in_example(folder: &str, variable: &str) -> Self {
        let pgchaos = Self::create();
        let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples");
        let link = if examples.join(folder).join("package.json").exists() {
            "node_modules"
        } else {
            ".venv"
        };
        for entry in fs::read_dir(examples.join(folder)).unwrap() {
            let entry = entry.unwrap();
            // Someone who tried the example by hand has left packages and results in it.
            if entry.file_name() != link && entry.file_name() != "pgchaos-out" {
                let mut copy = Command::new("cp");
                crate::output_of(copy.arg("-R").arg(entry.path()).arg(pgchaos.folder()));
            }
        }
        symlink(host::installed(variable), pgchaos.path(link)).unwrap();
        pgchaos
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect(name)
    }

    pub fn create_stop_file(&self) {
        self.write("stop", "");
    }

    /// `line` is split as a shell would. Injection is enabled.
    pub fn call(&self, line: &str) -> Invocation {
        let mut command = Command::new(&self.binary);
        command.args(shlex::split(line).unwrap());
        command.current_dir(self.folder()).stdin(Stdio::null());
        command.env("PGCHAOS_ENABLED", "true");
        command.env("PGCHAOS_RUNTIME_DIR", self.path("runtime"));
        command.env("PGCHAOS_STOP_FILE", self.path("stop"));
        command.env("PGCHAOS_SOCKET", self.path("socket"));
        // The tests behave alike whether or not sudo started them.
        for name in ["SUDO_UID", "SUDO_GID", "SUDO_USER", "SUDO_COMMAND"] {
            command.env_remove(name);
        }
        command.env_remove("GITHUB_ACTIONS").env_remove("COLUMNS");
        Invocation { command }
    }

    pub fn call_unprivileged(&mut self, line: &str) -> Invocation {
        let copy = self.path("pgchaos");
        // With `fs::copy`, another thread's fork could hold the file open for writing: ETXTBSY.
        crate::output_of(Command::new("cp").arg(host::pgchaos_binary()).arg(&copy));
        self.binary = copy;
        let mut invocation = self.call(line);
        invocation.command.unprivileged();
        invocation
    }

    /// Starts `run` on an experiment of this text, named and seeded, with its output in `out`.
    pub fn run(&self, experiment: &str) -> Run {
        let text = format!("name = 'test'\nseed = 7\n{experiment}");
        self.write("test.toml", &text);
        self.call("run test.toml --json --out out").start()
    }

    #[track_caller]
    pub fn report(&self) -> Value {
        serde_json::from_str(&self.read("out/report.json")).unwrap()
    }

    #[track_caller]
    pub fn history(&self) -> Vec<Value> {
        let text = self.read("out/history.jsonl");
        let parse = |line| serde_json::from_str(line).expect(line);
        text.lines().map(parse).collect()
    }

    /// The kinds of the report's findings, each once.
    #[track_caller]
    pub fn findings(&self) -> Vec<String> {
        let report = self.report();
        let findings = report["findings"].as_array().unwrap().iter();
        let kinds = findings.map(|finding| finding["kind"].as_str().unwrap().to_owned());
        let kinds: std::collections::BTreeSet<_> = kinds.collect();
        kinds.into_iter().collect()
    }

    /// Every file below `name`.
    pub fn files_in(&self, name: &str) -> Vec<PathBuf> {
        let mut pending = vec![self.path(name)];
        let mut files = Vec::new();
        while let Some(path) = pending.pop() {
            match fs::read_dir(&path) {
                Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
                Err(_) if path.exists() => files.push(path),
                Err(_) => {}
            }
        }
        files
    }
}

pub struct Invocation {
    pub command: Command,
}

impl Invocation {
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    /// With the variables that sudo sets, naming the unprivileged user.
    pub fn under_sudo(self) -> Self {
        let user = host::unprivileged_user();
        self.env("SUDO_UID", user.uid.to_string())
            .env("SUDO_GID", user.gid.to_string())
            .env("SUDO_USER", user.name)
    }

    pub fn stdin(mut self, text: &str) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        file.rewind().unwrap();
        self.command.stdin(file);
        self
    }

    pub fn start(mut self) -> Run {
        Run::start(&mut self.command)
    }

    #[track_caller]
    pub fn finish(self) -> Ended {
        self.start().finish()
    }
}
