//! pgbench's workloads, and the faults that are armed on them and never fire.

use std::process::Command;

use pgchaos_tests::{Event, Place, Postgres, Run, Scene, output_of};

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    flags: &'static str,
}

pub const SELECT: Workload = Workload {
    name: "select",
    flags: "-S -M prepared",
};

pub const OTHER_WORKLOADS: [Workload; 3] = [
    Workload {
        name: "default",
        flags: "",
    },
    Workload {
        name: "churn",
        flags: "-S -C",
    },
    Workload {
        name: "large",
        flags: "-f large.sql",
    },
];

/// About a megabyte, in rows of about a hundred bytes.
const LARGE_RESULT: &str = "select * from pgbench_accounts limit 10000";

const CLIENTS: u32 = 4;

/// The rule is live, and weighs every packet. With this seed it picks no connection.
pub const NO_TRIGGER: &str = "blackhole --probability 0.000000001";
/// No workload has this statement, but many of theirs start as it does.
pub const COMMIT_TRIGGER: &str = "reset --when after-commit --sql 'update tasks'";

pub struct Pgbench {
    pub scene: Scene,
    is_local: bool,
}

impl Pgbench {
    pub fn prepare(postgres: Postgres) -> Self {
        let scene = Scene::around(postgres);
        scene.pgchaos.write("large.sql", LARGE_RESULT);
        let pgbench = Self {
            scene,
            is_local: false,
        };
        output_of(&mut pgbench.command("-i -q"));
        pgbench
    }

    pub fn over_the_unix_socket(self) -> Self {
        Self {
            is_local: true,
            ..self
        }
    }

    pub fn port(&self) -> u16 {
        self.scene.postgres.port
    }

    /// Gives `work`'s result, and panics if the fault fired or pgchaos could not see.
    pub fn under<T>(&self, fault: &str, port: u16, work: impl FnOnce(&Run) -> T) -> T {
        let Scene {
            cgroup, pgchaos, ..
        } = &self.scene;
        let line =
            format!("inject {fault} --for 1h --cgroup {cgroup} --port {port} --seed 7 --json");
        let run = pgchaos.call(&line).start().armed();
        let result = work(&run);
        let ended = run.interrupt();
        assert!(ended.all(Event::Hit).is_empty(), "the fault fired");
        assert!(ended.all(Event::Doubt).is_empty(), "pgchaos could not see");
        result
    }

    /// How many transactions each client makes in about so many seconds. It also warms up.
    pub fn size(&self, workload: Workload, seconds: f64) -> u32 {
        let rate = self.rate(workload, self.port(), "-T 1");
        (rate * seconds / f64::from(CLIENTS)).ceil() as u32
    }

    /// Transactions a second.
    pub fn run(&self, workload: Workload, port: u16, size: u32) -> f64 {
        self.rate(workload, port, &format!("-t {size}"))
    }

    fn rate(&self, workload: Workload, port: u16, length: &str) -> f64 {
        let flags = format!("-n -c {CLIENTS} -j 2 -p {port} {length} {}", workload.flags);
        let output = output_of(&mut self.command(&flags));
        let (_, rest) = output.rsplit_once("tps = ").expect(&output);
        rest.split(' ').next().unwrap().parse().unwrap()
    }

    fn command(&self, flags: &str) -> Command {
        let mut command = Command::new(Postgres::system_binaries().join("pgbench"));
        command.args(flags.split_whitespace());
        command.envs(self.scene.postgres.variables());
        command.envs(
            self.is_local
                .then_some(("PGHOST", self.scene.postgres.socket_folder())),
        );
        command.current_dir(self.scene.pgchaos.folder());
        command.in_cgroup(&self.scene.cgroup);
        command
    }
}
