//! Workers explored with no `[queue]`: the comparison finds what that table would, and no more.

use std::process::ExitCode;

use pgchaos_tests::explore::Exploration;
use pgchaos_tests::{Pgchaos, host};

use crate::Benchmark;
use crate::explore::{PYTHON, has_reliable_repros, maps, tally};

pub const QUEUES: Benchmark = Benchmark {
    name: "compared-queues",
    is_quick: false,
    run: queues,
};
pub const CAREFUL: Benchmark = Benchmark {
    name: "compared-careful",
    is_quick: false,
    run: careful,
};

const NODE_WORKER: &str = "--setup 'node prepare.js' -- node worker.js";
const PYTHON_WORKER: &str = "--setup '.venv/bin/python prepare.py' -- .venv/bin/python worker.py";

/// Each queue, the variable that names its packages, its command, and what its map must show.
const EXAMPLES: [(&str, &str, &str, &[&str]); 5] = [
    (
        "graphile-worker",
        "PGCHAOS_TEST_GRAPHILE_WORKER",
        NODE_WORKER,
        &["duplicate-write"],
    ),
    (
        "procrastinate",
        PYTHON,
        PYTHON_WORKER,
        &["diverged-data", "missing-write"],
    ),
    ("pgqueuer", PYTHON, PYTHON_WORKER, &[]),
    (
        "pg-boss",
        "PGCHAOS_TEST_PG_BOSS",
        NODE_WORKER,
        &["duplicate-write"],
    ),
    ("dbos", PYTHON, PYTHON_WORKER, &[]),
];

fn queues() -> ExitCode {
    tally(EXAMPLES.map(|(queue, packages, command, findings)| {
        let pgchaos = Pgchaos::in_example(&format!("queues/{queue}"), packages);
        let line = format!("explore --seed 7 --out out --runs 1 --count 2 --kinds reset {command}");
        let call = pgchaos.call(&line).env("PATH", host::path_with_node());
        let example = Exploration { pgchaos };
        maps(queue, &example, call, findings)
            && has_reliable_repros(&example, |repro, elsewhere| {
                (example.repeat(repro, elsewhere)).env("PATH", host::path_with_node())
            })
    }))
}

fn careful() -> ExitCode {
    tally((1..=20).map(|seed| {
        let (swarm, call) = Exploration::of_finite_swarm("careful", &format!("--seed {seed}"));
        maps(&format!("seed {seed}"), &swarm, call, &[]) && swarm.map()["exit"] == 0
    }))
}
