//! How any program is started: in a cgroup of the run, as a chosen user, with a clean slate.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, anyhow, bail};
use nix::fcntl::{OFlag, open};
use nix::sys::signal::SigSet;
use nix::sys::stat::Mode;

use super::Invoker;
use super::cgroup::Cgroup;
use crate::experiment::{Dsn, Refusal};

pub type Environment = Vec<(String, String)>;
/// A user's command, its folder, and what is added to its environment.
pub type Call<'a> = (&'a [String], &'a Path, Environment);

/// Refuses a program that is missing or not executable, before anything is touched.
pub fn find_program(argv: &[String], folder: &Path) -> Result<(), Refusal> {
    let Some(program) = argv.first().filter(|program| !program.is_empty()) else {
        return Err(Refusal::new("the command is empty; name a program"));
    };
    if which::which_in(program, std::env::var_os("PATH"), folder).is_ok() {
        return Ok(());
    }
    let beside = folder.join(program);
    let problem = if program.contains('/') && beside.is_dir() {
        "it is a folder".into()
    } else if program.contains('/') && beside.exists() {
        format!("it is not executable; try `chmod +x {}`", beside.display())
    } else if beside.is_file() {
        format!(
            "it is not on PATH; for the file in {}, write ./{program}",
            folder.display()
        )
    } else if program.contains(char::is_whitespace) {
        "no program has that name; a command is not given to a shell, so list its words one by one"
            .into()
    } else if program.contains('/') {
        format!("{} does not exist", beside.display())
    } else if std::env::var_os("SUDO_UID").is_some() {
        "it is not on PATH, which sudo may have replaced; give its full path, or run \
         `sudo env \"PATH=$PATH\" pgchaos …`"
            .into()
    } else {
        "it is not on PATH; install it, or give its full path".into()
    };
    Err(Refusal::new(format!("cannot run `{program}`: {problem}")))
}

/// `DATABASE_URL` and the `PG*` variables.
pub fn environment(dsn: Option<&Dsn>) -> Environment {
    let url = dsn.map(|dsn| ("DATABASE_URL", dsn.url_with_password()));
    let all = dsn.into_iter().flat_map(Dsn::environment).chain(url);
    all.map(|(name, value)| (name.to_owned(), value)).collect()
}

pub fn point_at_database(command: &mut Command, environment: &[(String, String)]) {
    if environment.iter().any(|(name, _)| name == "DATABASE_URL") {
        // These outrank PGHOST, so inheriting one could lead to some other server. Where it does
        // not, `environment` has it.
        command.env_remove("PGHOSTADDR").env_remove("PGSERVICE");
    }
    command.envs(environment.iter().map(|(name, value)| (name, value)));
}

pub fn from_argv(argv: &[String], folder: &Path) -> Result<Command> {
    let Some((program, arguments)) = argv.split_first() else {
        bail!(Refusal::new("the command is empty"));
    };
    let mut command = Command::new(program);
    command.args(arguments).current_dir(folder);
    Ok(command)
}

/// Makes `command` enter `cgroup` and become `user` before its exec.
pub fn confine(command: &mut Command, cgroup: &Cgroup, user: &Invoker) -> Result<()> {
    enter(command, cgroup)?;
    drop_privileges(command, user);
    Ok(())
}

pub fn enter(command: &mut Command, cgroup: &Cgroup) -> Result<()> {
    let mut procs = cgroup.open_procs()?;
    // SAFETY: the closure only calls write, which is async-signal-safe.
    unsafe { command.pre_exec(move || procs.write_all(b"0")) };
    Ok(())
}

/// The last step before the exec: those that need root come earlier.
pub fn drop_privileges(command: &mut Command, user: &Invoker) {
    user.set_variables(command);
    let switch = user.switch();
    let last_signal = libc::SIGRTMAX();
    let reset = move || {
        // Ignored and blocked signals survive an exec, and the guardian and nohup ignore several.
        for signal in 1..=last_signal {
            // SAFETY: the default action is no handler. Signals that cannot be set just fail.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        SigSet::empty().thread_set_mask()?;
        Ok(switch()?)
    };
    // SAFETY: the closure allocates nothing and makes only async-signal-safe calls.
    unsafe { command.pre_exec(reset) };
}

/// Keeps the guardian's immunity to the out-of-memory killer from passing to `command`.
pub fn reset_oom_score(command: &mut Command) {
    let reset = || {
        if let Ok(score) = open(c"/proc/self/oom_score_adj", OFlag::O_WRONLY, Mode::empty()) {
            let _best_effort = nix::unistd::write(score, b"0");
        }
        Ok(())
    };
    // SAFETY: the closure only calls open, write and close, which are async-signal-safe.
    unsafe { command.pre_exec(reset) };
}

pub fn cannot_start(program: impl AsRef<OsStr>, user: &Invoker, error: io::Error) -> anyhow::Error {
    let cure = match error.kind() {
        ErrorKind::PermissionDenied => "; that user must be able to reach and execute it",
        ErrorKind::NotFound => "; check that it exists, and any interpreter that its #! line names",
        _ => "",
    };
    let (program, user) = (program.as_ref().display(), user.name());
    anyhow!("cannot start `{program}` as {user}: {error}{cure}")
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_program_is_found_on_path_or_from_the_folder_and_else_explained() {
        let folder = tempfile::tempdir().unwrap();
        for (name, mode) in [("ready.sh", 0o755), ("plain.sh", 0o644)] {
            let path = folder.path().join(name);
            fs::write(&path, "").unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
        }
        let find = |program: &str| find_program(&[program.into()], folder.path());
        assert!(find("sh").is_ok() && find("./ready.sh").is_ok());
        for (program, advice) in [
            ("ready.sh", "write ./ready.sh"),
            ("./plain.sh", "chmod +x"),
            ("./absent", "does not exist"),
            ("./", "it is a folder"),
            ("python worker.py", "one by one"),
            ("no-such-program", "not on PATH"),
            ("", "empty"),
        ] {
            let refusal = find(program).unwrap_err().0;
            assert!(refusal.contains(advice), "{refusal}");
        }
    }
}
