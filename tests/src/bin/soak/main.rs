//! `cargo xtask soak`: kills pgchaos at random moments, and looks for what it leaves behind.

mod blow;
mod crew;
mod cycle;
mod faults;
mod lane;
mod plan;
mod remains;
mod tally;
mod worker;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use clap::{Parser, Subcommand};

use lane::Lane;
use plan::Plan;
use tally::Tally;

#[derive(Parser)]
#[command(name = "cargo xtask soak")]
struct Arguments {
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    cycles: u64,
    /// The first cycle's seed; the others count up from it. Random by default.
    #[arg(long)]
    seed: Option<u32>,
    /// How many cycles run at once, each lane with servers and a network of its own.
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u64).range(1..=64))]
    lanes: u64,
    /// Begin each cycle with one of the faults that failovers bring, and not just a quarter of them.
    #[arg(long)]
    failovers: bool,
    #[command(subcommand)]
    part: Option<Part>,
}

#[derive(Subcommand)]
enum Part {
    #[command(hide = true)]
    Worker(worker::Worker),
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    if let Some(Part::Worker(worker)) = arguments.part {
        worker.run();
        return ExitCode::SUCCESS;
    }
    let Arguments { cycles, lanes, .. } = arguments;
    let first = arguments.seed.unwrap_or_else(|| fastrand::u32(..1 << 30));
    let first = u64::from(first);
    println!("cycles: {cycles}, from seed {first}");

    let (next, tally) = (AtomicU64::new(first), Mutex::new(Tally::begin(cycles)));
    let seeds = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&seed| seed < first + cycles);
    let draw = |seed| Plan::draw(seed, arguments.failovers);
    thread::scope(|scope| {
        for _ in 0..lanes.min(cycles) {
            scope.spawn(|| run_lane(std::iter::from_fn(seeds).map(draw), &tally));
        }
    });
    tally
        .into_inner()
        .unwrap()
        .conclude(if arguments.failovers {
            " --failovers"
        } else {
            ""
        })
}

fn run_lane(plans: impl Iterator<Item = Plan>, tally: &Mutex<Tally>) {
    let mut lane = None;
    for plan in plans {
        let ground = lane.get_or_insert_with(Lane::create);
        match catch_unwind(AssertUnwindSafe(|| cycle::run(&plan, ground))) {
            Ok(outcome) => tally.lock().unwrap().pass(&plan, &outcome),
            Err(_told_by_the_panic) => {
                tally.lock().unwrap().fail(&plan);
                // What this cycle left would fail the next one too.
                lane = None;
            }
        }
    }
}
