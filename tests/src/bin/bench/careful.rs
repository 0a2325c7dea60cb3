//! Whether the checks ever raise a false alarm: the careful swarm must hold under every seed.

use std::process::ExitCode;

use crate::Benchmark;

pub const BENCHMARK: Benchmark = Benchmark {
    name: "careful",
    is_quick: false,
    run,
};

const SEEDS: u32 = 50;

fn run() -> ExitCode {
    let mut held = 0;
    for seed in 1..=SEEDS {
        let ended = pgchaos_tests::careful::run(seed);
        println!("  seed {seed:2}: {}", ended.status);
        if ended.status.success() {
            held += 1;
        } else {
            eprintln!("{}", ended.stderr());
        }
    }
    println!("  held {held} times out of {SEEDS}");
    u8::from(held < SEEDS).into()
}
