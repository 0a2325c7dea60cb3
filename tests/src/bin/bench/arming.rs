//! How long it takes to put a fault live, and to take it back.

use std::process::ExitCode;
use std::time::Instant;

use pgchaos_tests::{Agent, Event, Postgres, Scene};

use crate::Benchmark;
use crate::pgbench::{COMMIT_TRIGGER, Pgbench, SELECT};
use crate::samples::Milliseconds;

pub const BENCHMARK: Benchmark = Benchmark {
    name: "arming",
    is_quick: true,
    run,
};

const ROUNDS: usize = 20;
const CONNECTIONS: usize = 10;

fn run() -> ExitCode {
    let scene = Scene::create();
    for (kind, selector) in [
        ("reset", "cgroup"),
        ("reset", "pid"),
        ("blackhole", "cgroup"),
        (COMMIT_TRIGGER, "cgroup"),
    ] {
        let [mut arming, mut from_spawn, mut rollback] = <[Milliseconds; 3]>::default();
        for _ in 0..ROUNDS {
            let agent = Agent::start(&scene.cgroup);
            for _ in 0..CONNECTIONS {
                agent.connect(scene.postgres.address());
            }
            let target = match selector {
                "pid" => format!("--pid {}", agent.pid),
                _ => format!("--cgroup {}", scene.cgroup),
            };
            let spawned = Instant::now();
            let run = scene.inject_at(&target, kind);
            from_spawn.add_duration(spawned.elapsed());
            let ended = run.interrupt();
            arming.add(ended.first(Event::Armed)["took_ms"].as_f64().unwrap());
            rollback.add(ended.first(Event::RolledBack)["took_ms"].as_f64().unwrap());
        }
        println!("  {kind} on a {selector} with {CONNECTIONS} open connections");
        println!("    arming          {arming}");
        println!("    spawn to armed  {from_spawn}");
        println!("    rollback        {rollback}");
    }
    println!(
        "  the first TLS connection's wait for the probes\n{:20}{}",
        "",
        first_handshake()
    );
    ExitCode::SUCCESS
}

/// How much longer a trigger's first client takes than its second.
fn first_handshake() -> Milliseconds {
    let pgbench = Pgbench::prepare(Postgres::start_with_tls());
    let visit = || {
        let began = Instant::now();
        pgbench.run(SELECT, pgbench.port(), 1);
        began.elapsed()
    };
    let mut waits = Milliseconds::default();
    for _ in 0..ROUNDS {
        waits.add_duration(pgbench.under(COMMIT_TRIGGER, pgbench.port(), |_| {
            visit().saturating_sub(visit())
        }));
    }
    waits
}
