//! One cycle: a run, a blow, and a search for what is left. Whatever is amiss is a panic.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use pgchaos_tests::{
    Cgroup, Event, Pgchaos, Postgres, Run, Signal, eventually, half_cut_connections, none_left,
};
use procfs::process::Process;

use crate::crew::{self, Hand};
use crate::faults::{BREAKAGE, Fault};
use crate::lane::Lane;
use crate::plan::{Blow, Plan, Server, Target};
use crate::remains::{self, Traces};
use crate::{blow, worker};

/// The events that open each phase of a run, the last phase first.
const PHASES: [(Event, &str); 5] = [
    (Event::Finished, "after the end"),
    (Event::RolledBack, "settling and clearing up"),
    (Event::Hit, "firing and rolling back"),
    (Event::Attached, "arming, and armed"),
    (Event::Started, "starting"),
];

pub struct Outcome {
    /// Where pgchaos stood when it was struck.
    pub phase: &'static str,
    pub was_swept: bool,
    pub bystanders_transfers: usize,
    pub transfers: usize,
}

struct Cycle<'a> {
    plan: &'a Plan,
    lane: &'a Lane,
    postgres: &'a Postgres,
    target: Hand,
    bystander: Hand,
    /// The bystander's, and the target's too unless that is aimed at by its cgroup.
    shared: Cgroup,
    apart: Cgroup,
    pgchaos: Pgchaos,
}

pub fn run(plan: &Plan, lane: &Lane) -> Outcome {
    let mut cycle = Cycle::begin(plan, lane);
    let (mut run, mut traces) = (cycle.start_pgchaos(), Traces::default());
    blow::await_moment(&mut run, plan);
    traces.note(run.pid(), &cycle.pgchaos);
    blow::strike(&mut run, plan.blow);
    traces.note(run.pid(), &cycle.pgchaos);
    let mut phases = PHASES.into_iter();
    let phase = phases.find(|(event, _)| run.tells_within(*event, Duration::ZERO));
    let was_attached = run.tells_within(Event::Attached, Duration::ZERO);

    if matches!(plan.blow, Blow::StopThenContinue | Blow::StopThenKill) {
        cycle.assert_no_fault_lasts();
        run.signal(match plan.blow {
            Blow::StopThenKill => Signal::SIGKILL,
            _ => Signal::SIGCONT,
        });
    }
    let ended = run.finish();
    let exit = ended.status.code();
    assert!(
        !matches!(exit, Some(2 | 5..)),
        "pgchaos exited with {exit:?}"
    );
    let is_unguarded =
        plan.blow == Blow::KillWithGuardian || phase.is_none() && cycle.has_barely_begun();
    let was_swept = is_unguarded && cycle.start_again();
    traces.assert_gone(&cycle.pgchaos, lane);
    cycle.assert_no_fault_lasts();
    cycle.assert_rolled_back_once(was_attached);
    cycle.dismiss_workers();
    cycle.assert_rows_are_whole();
    let bystanders_transfers = cycle.bystander.noted("stored").len();
    Outcome {
        phase: phase.map_or("before its first word", |(_, phase)| phase),
        was_swept,
        bystanders_transfers,
        transfers: bystanders_transfers + cycle.target.noted("stored").len(),
    }
}

impl<'a> Cycle<'a> {
    fn begin(plan: &'a Plan, lane: &'a Lane) -> Self {
        let (pgchaos, postgres) = (Pgchaos::create(), lane.postgres(plan.server));
        let (shared, apart) = (Cgroup::create(), Cgroup::create());
        let needs_cancels = plan.faults.iter().any(|fault| fault.when == "cancel");
        let flags = if needs_cancels {
            "--pause=50ms --cancels"
        } else {
            "--pause=80ms"
        };
        let mut target = Hand::new(&pgchaos, flags);
        target.is_mortal = plan.faults.iter().any(Fault::is_lethal);
        let mut bystander = Hand::new(&pgchaos, "--pause=140ms");
        postgres.sql("truncate entries");
        bystander.start(&shared, plan, lane);
        match plan.target {
            Target::Cgroup => target.start(&apart, plan, lane),
            Target::Pid | Target::Process => target.start(&shared, plan, lane),
            Target::Command => {}
        }
        Self {
            plan,
            lane,
            postgres,
            target,
            bystander,
            shared,
            apart,
            pgchaos,
        }
    }

    fn start_pgchaos(&self) -> Run {
        let Plan { seed, duration, .. } = self.plan;
        let mut text =
            format!("name = 'soak'\nseed = {seed}\nduration = '{duration:?}'\nsettle = '100ms'\n");
        text += &match self.plan.server {
            Server::Disposable => "postgres.setup = 'schema.sql'\n".into(),
            _ if self.plan.is_observed || self.plan.faults.iter().any(Fault::needs_dsn) => {
                format!("postgres.dsn = '{}'\n", self.postgres.dsn())
            }
            _ => format!("postgres.port = {}\n", self.postgres.port),
        };
        text += &match self.plan.target {
            Target::Cgroup => format!("target.cgroup = '{}'\n", self.apart),
            Target::Pid => format!(
                "target.pid = {}\n",
                self.target.process.as_ref().unwrap().pid()
            ),
            Target::Process => format!("target.process = '{}'\n", self.target.name),
            Target::Command => format!(
                "target.command = {:?}\ntarget.restart = true\n",
                self.target.argv()
            ),
        };
        if self.plan.has_rollback_command {
            text += "rollback.command = ['sh', '-c', 'echo ran >> rolled-back']\n";
        }
        text.extend(self.plan.faults.iter().map(|fault| fault.to_toml()));
        self.pgchaos.write("soak.toml", &text);
        self.pgchaos.write("schema.sql", worker::SCHEMA);
        fs::create_dir(self.pgchaos.path("tmp")).unwrap();
        self.call("run soak.toml --json --out out")
    }

    fn call(&self, line: &str) -> Run {
        let mut call = self
            .pgchaos
            .call(line)
            .env("TMPDIR", self.pgchaos.path("tmp"));
        crew::prepare(&mut call.command, self.plan, self.lane);
        call.start()
    }

    /// Whether its journal has only what is written before the guardian is started.
    fn has_barely_begun(&self) -> bool {
        const FIRST_LINES: usize = 2;
        let runs = fs::read_dir(self.pgchaos.path("runtime/runs")).into_iter();
        runs.flatten().flatten().any(|run| {
            let journal = fs::read_to_string(run.path().join("journal")).unwrap_or_default();
            journal.trim().lines().count() <= FIRST_LINES
        })
    }

    /// Tells whether it found something to sweep up.
    fn start_again(&self) -> bool {
        // A killed process takes a moment to let go of the lock that shows its run to be alive.
        let folders = fs::read_dir(self.pgchaos.path("runtime/runs")).into_iter();
        for folder in folders
            .flatten()
            .flat_map(|entry| fs::File::open(entry?.path()))
        {
            eventually("the run is dead", || folder.try_lock().is_ok());
        }
        let line = format!("inject reset --port {} -- true", self.postgres.port);
        let ended = self.call(&line).finish().exits(4);
        ended.stderr().contains("swept up")
    }

    fn assert_no_fault_lasts(&mut self) {
        let bystander = self.bystander.process.as_ref().unwrap().pid();
        none_left("half-cut connections", || half_cut_connections(bystander));
        remains::assert_at_liberty(&mut self.bystander, &self.shared);
        none_left("stopped backends", || {
            let pids = self
                .postgres
                .sql("select pid from pg_stat_activity")
                .concat();
            let stats = pids
                .iter()
                .filter_map(|pid| Process::new(pid.parse().ok()?).ok()?.stat().ok());
            stats
                .filter(|stat| stat.state == 'T')
                .map(|stat| stat.pid)
                .collect()
        });
        none_left("triggers, settings or locks", || {
            self.postgres.traces_of_faults()
        });
        let breakage = self.pgchaos.path(BREAKAGE);
        eventually("a command's `undo` has run", || !breakage.exists());
        if self.target.process.is_some() {
            let is_apart = self.plan.target == Target::Cgroup;
            let home = if is_apart { &self.apart } else { &self.shared };
            remains::assert_at_liberty(&mut self.target, home);
            remains::assert_as_made(home);
            // A damaged length has a driver wait for bytes that never come: that is the fault's work.
            if !self.plan.has("corrupt") {
                self.target.wait_for_progress();
            }
        }
    }

    fn assert_rolled_back_once(&self, was_promised: bool) {
        let runs = fs::read_to_string(self.pgchaos.path("rolled-back")).unwrap_or_default();
        let least = usize::from(was_promised && self.plan.has_rollback_command);
        let runs = runs.lines().count();
        assert!(
            (least..=1).contains(&runs),
            "the rollback command ran {runs} times"
        );
    }

    fn dismiss_workers(&mut self) {
        if self.plan.has("corrupt") {
            self.target.process = None;
        } else if self.target.process.is_some() {
            self.target.finish();
        }
        self.bystander.finish();
        let mut errors = self.bystander.noted("error");
        // Its plan says that it turns every client's sessions read-only.
        errors.retain(|it| !(self.plan.has("demote") && it.starts_with("25006")));
        assert_eq!(errors, [""; 0], "the bystander's errors");
        none_left("backends", || {
            self.postgres.sql(
                "select pid, application_name, client_port, state, query from pg_stat_activity
                 where client_addr is not null",
            )
        });
    }

    fn assert_rows_are_whole(&self) {
        assert_eq!(
            self.postgres.sql(&worker::damaged()).concat(),
            [""; 0],
            "damaged transfers"
        );
        let stored = self.postgres.sql("select transfer from entries").concat();
        let stored: HashSet<_> = stored.into_iter().collect();
        let mut lost = self.bystander.noted("stored");
        // A disposable server's rows are gone with it.
        if self.plan.server != Server::Disposable {
            lost.extend(self.target.noted("stored"));
        }
        lost.retain(|transfer| !stored.contains(transfer));
        assert_eq!(
            lost, [""; 0],
            "transfers that were confirmed and are not stored"
        );
    }
}
