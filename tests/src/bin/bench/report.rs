//! What `pgchaos report` takes for a history of a million events.

use std::fs;
use std::process::ExitCode;
use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};
use pgchaos_tests::Pgchaos;
use pgchaos_tests::pretend::Pretend;

use crate::Benchmark;
use crate::samples::Milliseconds;

pub const BENCHMARK: Benchmark = Benchmark {
    name: "report",
    is_quick: true,
    run,
};

const ROUNDS: usize = 5;
const LARGEST_PAGE_MB: f64 = 5.0;

fn run() -> ExitCode {
    let pgchaos = Pgchaos::create();
    let pretend = Pretend {
        agents: 200,
        tasks: 100_000,
        chance: 0.47,
        ..Pretend::default()
    };
    let events = pretend.write(&pgchaos.path("out"));
    let megabytes = |name| fs::metadata(pgchaos.path("out").join(name)).unwrap().len() as f64 / 1e6;
    println!(
        "  {events} events, {} tasks, {} agents, {:.0} MB",
        pretend.tasks,
        pretend.agents,
        megabytes("history.jsonl")
    );

    let (mut wall, mut processor) = (Milliseconds::default(), Milliseconds::default());
    for _ in 0..ROUNDS {
        let (began, (used_before, _)) = (Instant::now(), usage());
        pgchaos.call("report out").finish().exits(1);
        wall.add_duration(began.elapsed());
        processor.add(usage().0 - used_before);
    }
    println!("  wall time       {wall}\n  processor time  {processor}");
    println!("  peak memory     at most {:.0} MB", usage().1);
    for name in ["report.html", "report.json", "junit.xml"] {
        println!("  {name:16}{:.2} MB", megabytes(name));
    }
    let found_the_bug = pgchaos.findings().contains(&"duplicate-execution".into());
    u8::from(!found_the_bug || megabytes("report.html") > LARGEST_PAGE_MB).into()
}

/// Of every child so far: processor time in milliseconds, and the largest one's memory in MB.
fn usage() -> (f64, f64) {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    let time = usage.user_time() + usage.system_time();
    let milliseconds = time.tv_sec() as f64 * 1e3 + time.tv_usec() as f64 / 1e3;
    (milliseconds, usage.max_rss() as f64 * 1024.0 / 1e6)
}
