//! How close `latency` comes to the delay that was asked for.

use std::process::ExitCode;
use std::time::Instant;

use pgchaos_tests::{Connection, Scene};

use crate::Benchmark;
use crate::samples::Milliseconds;

pub const BENCHMARK: Benchmark = Benchmark {
    name: "latency",
    is_quick: true,
    run,
};

const ROUNDS: usize = 100;

fn run() -> ExitCode {
    let scene = Scene::create();
    let connection = scene.connect();
    let direct = round_trips(&connection);
    let _run = scene.inject("latency --delay 50ms");
    let delayed = round_trips(&connection);
    println!("  a query, direct        {direct}");
    println!("  with a delay of 50 ms  {delayed}");
    println!("  added: {:.2} ms", delayed.median() - direct.median());
    ExitCode::SUCCESS
}

fn round_trips(connection: &Connection) -> Milliseconds {
    let mut times = Milliseconds::default();
    for _ in 0..ROUNDS {
        let began = Instant::now();
        connection.assert_works();
        times.add_duration(began.elapsed());
    }
    times
}
