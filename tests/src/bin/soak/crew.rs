//! The soak's side of its workers.

use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use pgchaos_tests::{Cgroup, Pgchaos, Place, Process, Signal, eventually, host};

use crate::lane::{Lane, PUBLISHED};
use crate::plan::Plan;

/// A worker, whether the soak starts it or pgchaos does.
pub struct Hand {
    /// Of its process and its connections, and nothing else's.
    pub name: String,
    program: PathBuf,
    diary: PathBuf,
    flags: &'static str,
    pub process: Option<Process>,
    pub is_mortal: bool,
}

/// What points a worker at the cycle's server.
pub fn prepare(command: &mut Command, plan: &Plan, lane: &Lane) {
    let variables = lane.postgres(plan.server).variables().into_iter();
    command.envs(variables.filter(|(name, _)| !name.starts_with("PG")));
    command.envs(plan.translated.then_some(("SOAK_ADDRESS", PUBLISHED)));
    command.in_namespace(&lane.network);
}

impl Hand {
    pub fn new(pgchaos: &Pgchaos, flags: &'static str) -> Self {
        let name = host::unique_name();
        // The kernel names a process after the file that it ran.
        let (program, diary) = (pgchaos.path(&name), format!("{name}.diary"));
        symlink(env::current_exe().unwrap(), &program).unwrap();
        pgchaos.write(&diary, "");
        Self {
            name,
            program,
            diary: pgchaos.path(&diary),
            flags,
            process: None,
            is_mortal: false,
        }
    }

    pub fn argv(&self) -> Vec<String> {
        let [program, diary] = [&self.program, &self.diary].map(|path| path.display().to_string());
        let words = [&program, "worker", &self.name, &diary].into_iter();
        words
            .chain(self.flags.split(' '))
            .map(String::from)
            .collect()
    }

    pub fn start(&mut self, cgroup: &Cgroup, plan: &Plan, lane: &Lane) {
        let mut command = Command::new(&self.program);
        command.args(&self.argv()[1..]).arg("--until-end-of-input");
        command.env("DATABASE_URL", lane.postgres(plan.server).dsn());
        prepare(command.in_cgroup(cgroup).stdin(Stdio::piped()), plan, lane);
        self.process = Some(Process::spawn(&mut command, Signal::SIGKILL));
        self.wait_for_progress();
    }

    /// The rest of each line of its diary that starts with `word`.
    pub fn noted(&self, word: &str) -> Vec<String> {
        let diary = fs::read_to_string(&self.diary).unwrap();
        let lines = diary.split_inclusive('\n');
        let rests = lines.filter_map(|line| line.strip_suffix('\n')?.strip_prefix(word));
        rests.map(|rest| rest.trim().to_owned()).collect()
    }

    /// Only one that a fault may have killed is let off.
    pub fn is_dead(&mut self) -> bool {
        self.is_mortal && self.process.as_mut().is_some_and(Process::has_ended)
    }

    #[track_caller]
    pub fn wait_for_progress(&mut self) {
        let before = self.noted("stored").len();
        eventually("a worker stores a transfer", || {
            self.is_dead() || self.noted("stored").len() > before
        });
    }

    /// Each of its connections has to answer, or to fail so that it is replaced.
    #[track_caller]
    pub fn finish(&mut self) {
        let mut process = self.process.take().unwrap();
        drop(process.child.stdin.take());
        eventually("a worker has finished", || process.has_ended());
        let status = process.wait();
        let was_killed = self.is_mortal && status.signal() == Some(Signal::SIGKILL as i32);
        assert!(
            status.success() || was_killed,
            "a worker ended with {status}"
        );
    }
}
