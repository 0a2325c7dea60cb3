//! What a guest is to do, written as files for it to read.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;

use super::kernel::Kernel;

pub struct Job {
    pub command: Vec<OsString>,
    pub folder: PathBuf,
    pub pgchaos: PathBuf,
    pub systemd: bool,
    pub processors: u32,
    pub memory_gib: u32,
    pub additions: Additions,
}

/// What a suite adds to the command's environment.
#[derive(Clone, Default)]
pub struct Additions {
    /// Folders that go in front of PATH.
    pub search_path: Vec<PathBuf>,
    pub variables: Vec<(OsString, OsString)>,
    /// A folder that is mounted over the host's `/usr`.
    pub usr: Option<PathBuf>,
}

impl Job {
    pub fn write(&self, kernel: &Kernel, exchange: &Path) -> Result<()> {
        fs::write(exchange.join("boot.sh"), include_str!("boot.sh"))?;
        fs::write(exchange.join("job.sh"), include_str!("job.sh"))?;
        fs::write(exchange.join("command.sh"), self.script()?)?;
        fs::write(
            exchange.join("modules"),
            kernel.modules().as_os_str().as_bytes(),
        )?;
        if let Some(usr) = &self.additions.usr {
            fs::write(exchange.join("usr"), usr.as_os_str().as_bytes())?;
        }
        if self.systemd {
            fs::write(exchange.join("systemd"), "")?;
        }
        Ok(())
    }

    fn script(&self) -> Result<Vec<u8>> {
        let hosts = env::var_os("PATH").unwrap_or_default();
        let added = self.additions.search_path.iter().cloned();
        let mut search_path = env::join_paths(added.chain(env::split_paths(&hosts)))?;
        search_path.push(":/usr/sbin:/sbin");
        let own = [
            ("PATH".into(), search_path),
            ("PGCHAOS_BIN".into(), self.pgchaos.clone().into()),
            ("PGCHAOS_IN_GUEST".into(), "1".into()),
        ];
        let inherited = env::vars_os().filter(|(name, _)| is_inherited(name));

        let mut words: Vec<OsString> = vec!["exec".into(), "env".into(), "--chdir".into()];
        words.push(self.folder.clone().into());
        for (name, value) in inherited.chain(own).chain(self.additions.variables.clone()) {
            words.push([name, value].join(OsStr::new("=")));
        }
        words.extend(self.command.iter().cloned());
        Ok(shlex::bytes::try_join(
            words.iter().map(|word| word.as_bytes()),
        )?)
    }
}

fn is_inherited(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    name.starts_with("PG") || name.starts_with("RUST_") || name == "HOME" || name == "LANG"
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::process::Run;

    #[test]
    fn arguments_reach_the_command_as_text() {
        let text = "it's $HOME; `id` \"*\"\n\\ end";
        let job = Job {
            command: ["printf", "%s", text].map(OsString::from).to_vec(),
            folder: "/".into(),
            pgchaos: "pgchaos".into(),
            systemd: false,
            processors: 2,
            memory_gib: 2,
            additions: Additions::default(),
        };
        let script = job.script().unwrap();
        let printed = Command::new("sh")
            .arg("-c")
            .arg(OsStr::from_bytes(&script))
            .read();
        assert_eq!(printed.unwrap(), text);
    }
}
