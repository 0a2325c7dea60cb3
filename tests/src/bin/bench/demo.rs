//! Whether the demo comes out as foretold every time, and how long it takes.

use std::process::ExitCode;
use std::time::Instant;

use pgchaos_tests::Pgchaos;

use crate::Benchmark;
use crate::samples::Milliseconds;

pub const BENCHMARK: Benchmark = Benchmark {
    name: "demo",
    is_quick: false,
    run,
};

const ROUNDS: usize = 20;

fn run() -> ExitCode {
    let mut times = Milliseconds::default();
    let mut foretold = 0;
    for round in 1..=ROUNDS {
        let pgchaos = Pgchaos::create();
        let began = Instant::now();
        let ended = pgchaos.call("demo").finish();
        let took = began.elapsed();
        times.add_duration(took);
        println!("  {round:2}: {took:.1?}, {}", ended.status);
        if ended.status.success() {
            foretold += 1;
        } else {
            eprintln!("{}", ended.stderr());
        }
    }
    println!("  as foretold {foretold} times out of {ROUNDS}; {times}");
    u8::from(foretold < ROUNDS).into()
}
