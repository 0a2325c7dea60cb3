//! Whether the commit triggers ever miss with every core busy, and how soon the agent has its error.

use std::process::{Command, ExitCode};
use std::thread;
use std::time::Instant;

use pgchaos_tests::{Agent, Driver, Event, Process, RESET, Scene, Signal, cut_locally};

use crate::Benchmark;
use crate::samples::Milliseconds;

pub const BENCHMARK: Benchmark = Benchmark {
    name: "cuts",
    is_quick: false,
    run,
};

pub const REACTION: Benchmark = Benchmark {
    name: "reaction",
    is_quick: true,
    run: || cut_commits(CUTS_PER_AGENT),
};

pub const UNIX: Benchmark = Benchmark {
    name: "unix-cuts",
    is_quick: false,
    run: cut_over_a_unix_socket,
};

/// An agent never closes a socket, so it is replaced before it runs out of descriptors.
const CUTS_PER_AGENT: usize = 500;

fn run() -> ExitCode {
    let spin = |_| {
        let mut shell = Command::new("sh");
        Process::spawn(shell.args(["-c", "while :; do :; done"]), Signal::SIGKILL)
    };
    let cores = thread::available_parallelism().unwrap().get();
    let _load: Vec<_> = (0..cores).map(spin).collect();
    cut_commits(10_000)
}

fn cut_over_a_unix_socket() -> ExitCode {
    const CUTS: usize = 1000;
    let scene = Scene::create();
    for driver in [Driver::Psycopg, Driver::Asyncpg, Driver::NodePostgres] {
        for when in ["before-commit", "after-commit"] {
            let cut = |mode| cut_locally(&scene, driver, mode, when, CUTS / 2);
            let (queries, rows) = (cut("explicit") + cut("autocommit"), 2 * scene.notes());
            println!(
                "  {driver:?}, {when}: {CUTS} errors, {rows} rows stored; the bystander lost none of {queries} queries"
            );
        }
    }
    ExitCode::SUCCESS
}

fn cut_commits(cuts: usize) -> ExitCode {
    let exact = [
        is_exact("before-commit", cuts, 0),
        is_exact("after-commit", cuts, cuts),
    ];
    u8::from(exact.contains(&false)).into()
}

fn is_exact(when: &str, cuts: usize, expected_rows: usize) -> bool {
    let scene = Scene::create();
    let run = scene.inject(&format!("reset --when {when} --for 1h"));
    let mut until_error = Milliseconds::default();
    let mut errors = 0;
    for _ in 0..cuts / CUTS_PER_AGENT {
        let agent = Agent::start(&scene.cgroup);
        for round in 0..CUTS_PER_AGENT {
            let connection = agent.connect(scene.postgres.address());
            let mut commit = "insert into notes values (1)";
            if round % 2 == 0 {
                connection.query(&format!("begin; {commit}")).unwrap();
                commit = "commit";
            }
            let began = Instant::now();
            errors += usize::from(connection.query(commit) == RESET);
            until_error.add_duration(began.elapsed());
        }
    }
    let hits = run.interrupt().all(Event::Hit).len();
    scene.postgres.wait_for_clients(0);
    let rows = scene.notes();
    println!("  {when}: {cuts} commits, {errors} ECONNRESET, {hits} hits, {rows} rows stored");
    println!("    commit to error  {until_error}");
    (errors, hits, rows) == (cuts, cuts, expected_rows)
}
