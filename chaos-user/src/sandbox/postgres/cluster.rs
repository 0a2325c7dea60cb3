//! The disposable server's data folder, and how its programs are started.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};

use crate::sandbox::cgroup::Cgroup;
use crate::sandbox::scope::{Scope, shared_temp_folder};
use crate::sandbox::{Invoker, StartedCommand, command, launch};

pub const SUPERUSER: &str = "postgres";
/// Generous, for an emulated processor.
const INITDB_LIMIT: Duration = Duration::from_secs(300);

pub struct Cluster {
    programs: PathBuf,
    folder: PathBuf,
    user: Invoker,
    cgroup: Cgroup,
    pub password: String,
}

impl Cluster {
    pub async fn create(scope: &Scope, run_id: &str, programs: PathBuf) -> Result<Self> {
        let user = unprivileged(&scope.invoker)?;
        let folder = scope.make_private_folder(&shared_temp_folder(), run_id)?;
        let password = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
        let mut password_file = File::create_new(folder.join("password"))?;
        password_file.write_all(password.as_bytes())?;
        user.own_handle(&password_file)?;
        user.own_handle(File::open(&folder)?)?;

        let cgroup = scope.make_child("postgres")?;
        let cluster = Self {
            programs,
            folder,
            user,
            cgroup,
            password,
        };
        cluster.initialise().await?;
        Ok(cluster)
    }

    pub fn data(&self) -> PathBuf {
        self.folder.join("data")
    }

    pub fn standby_data(&self) -> PathBuf {
        self.folder.join("standby")
    }

    /// Runs a program to its end, whatever its status.
    pub async fn output(&self, mut program: Command) -> Result<Output> {
        launch::confine(&mut program, &self.cgroup, &self.user)?;
        program
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let name = program.get_program().display().to_string();
        let child = command::spawn(program).await;
        let child = child.with_context(|| format!("cannot start {name}"))?;
        Ok(child.wait_with_output().await?)
    }

    async fn initialise(&self) -> Result<()> {
        let password_file = self.folder.join("password");
        let mut initdb = self.command("initdb");
        initdb.arg("-D").arg(self.data());
        initdb.args(["--no-sync", "--locale=C", "--encoding=UTF8"]);
        initdb.args(["--auth=scram-sha-256", "--username", SUPERUSER]);
        initdb.arg("--pwfile").arg(&password_file);
        if !self.folder.starts_with("/dev/shm") {
            give_private_dev_shm(&mut initdb);
        }
        let mut initdb = self.start(initdb).await?;
        initdb.name = format!("initdb, run as {},", self.user.name());
        initdb.wait(INITDB_LIMIT).await?;
        Ok(fs::remove_file(password_file)?)
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        // PGPORT, PGDATA and the like are meant for the user's own server.
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"PG") {
                command.env_remove(name);
            }
        }
        command
            .env("LC_ALL", "C")
            // Spares initdb a search through every time zone.
            .env("TZ", "UTC")
            .current_dir(&self.folder);
        // System V memory outlives a killed server, but not its namespace. Where we may not make
        // one, a shutdown by SIGQUIT still releases it.
        // SAFETY: the closure makes one system call and allocates nothing.
        unsafe { command.pre_exec(|| unshare(CloneFlags::CLONE_NEWIPC).or(Ok(()))) };
        command
    }

    pub async fn start(&self, program: Command) -> Result<StartedCommand> {
        let secrets = vec![self.password.clone()];
        let started = command::start(program, secrets, &self.cgroup, &self.user).await;
        started.context("cannot run Postgres unprivileged; PGCHAOS_PG_BIN can name another copy")
    }
}

/// `explore` watches its mounts for the program's inputs, and each cell's database is hundreds of
/// files. A mount namespace of its own has copies of the mounts, with no marks.
pub fn hide_from_fanotify(command: &mut Command) {
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe { command.pre_exec(|| unshare(CloneFlags::CLONE_NEWNS).or(Ok(()))) };
}

/// initdb cannot be told to keep out of /dev/shm, where a kill would leave its segments for good.
fn give_private_dev_shm(command: &mut Command) {
    const NONE: Option<&std::ffi::CStr> = None;
    let isolate = || {
        unshare(CloneFlags::CLONE_NEWNS)?;
        // Without this, the mount below would show on the host too.
        mount(NONE, c"/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
        let tmpfs = Some(c"tmpfs");
        mount(tmpfs, c"/dev/shm", tmpfs, MsFlags::empty(), NONE)
    };
    // SAFETY: the closure makes only system calls and allocates nothing.
    unsafe { command.pre_exec(move || isolate().or(Ok(()))) };
}

fn unprivileged(invoker: &Invoker) -> Result<Invoker> {
    let stand_ins = ["postgres", "nobody"].into_iter().flat_map(Invoker::named);
    std::iter::once(invoker.clone()).chain(stand_ins).find(|user| !user.uid().is_root()).context(
        "Postgres will not run as root, and there is no user `postgres` or `nobody`; add one, or \
         run pgchaos through sudo from an ordinary account",
    )
}
