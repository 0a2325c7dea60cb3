//! The test's side of `drivers/console.py` and `console.js`: a real driver, one step at a time.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use crate::{Driver, Place, Process, Scene, Signal, patience, source};

pub struct Console {
    process: Process,
    outcomes: Receiver<String>,
}

impl Console {
    pub const DRIVERS: [Driver; 3] = [Driver::Psycopg, Driver::Asyncpg, Driver::NodePostgres];

    pub fn argv(driver: Driver) -> Vec<String> {
        let mut argv = driver.argv();
        argv.pop();
        match driver {
            Driver::NodePostgres => argv.push(source("console.js")),
            _ => argv.extend([source("console.py"), format!("{driver:?}").to_lowercase()]),
        }
        argv
    }

    /// In the scene's cgroup, and not yet connected. `variables` replace the server's own.
    pub fn start(scene: &Scene, driver: Driver, variables: &[(&str, &str)]) -> Self {
        let argv = Self::argv(driver);
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).in_cgroup(&scene.cgroup);
        command
            .envs(scene.postgres.variables())
            .envs(variables.iter().copied());
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::spawn(&mut command, Signal::SIGKILL);
        let (lines, (tell, outcomes)) = (
            BufReader::new(process.child.stdout.take().unwrap()),
            channel(),
        );
        std::thread::spawn(move || {
            lines
                .lines()
                .map_while(Result::ok)
                .try_for_each(|it| tell.send(it))
        });
        Self { process, outcomes }
    }

    pub fn begin(&mut self, step: &str) {
        writeln!(self.process.child.stdin.as_mut().unwrap(), "{step}").unwrap();
    }

    #[track_caller]
    pub fn outcome(&mut self) -> String {
        self.outcomes.recv_timeout(patience()).expect("an outcome")
    }

    #[track_caller]
    pub fn ask(&mut self, step: &str) -> String {
        self.begin(step);
        self.outcome()
    }

    /// Each step with how its outcome starts; `|` stands between several ways that are right.
    #[track_caller]
    pub fn play(&mut self, steps: &[(&str, &str)]) {
        for (step, expected) in steps {
            let outcome = self.ask(step);
            let is_right = expected.split('|').any(|it| outcome.starts_with(it));
            assert!(is_right, "`{step}` gave `{outcome}`, and not `{expected}`");
        }
    }
}
