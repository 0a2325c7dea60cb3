//! The benchmarks, run by `cargo xtask bench [NAME…]`. To add one, add a file and a line below.

mod accounts;
mod arming;
mod careful;
mod cell;
mod compare;
mod compared;
mod crowd;
mod cuts;
mod daemon;
mod demo;
mod explore;
mod idle;
mod latency;
mod packets;
mod pgbench;
mod programs;
mod proxies;
mod report;
mod samples;
mod shops;
mod sweep;
mod throughput;

use std::process::ExitCode;

struct Benchmark {
    name: &'static str,
    /// Whether it runs when no name is given.
    is_quick: bool,
    /// Prints its figures. Gives a failure for a wrong result, never for a slow one.
    run: fn() -> ExitCode,
}

const BENCHMARKS: &[Benchmark] = &[
    arming::BENCHMARK,
    careful::BENCHMARK,
    cell::CELL,
    cell::ONE_COMMAND,
    compare::BENCHMARK,
    daemon::BENCHMARK,
    demo::BENCHMARK,
    latency::BENCHMARK,
    cuts::BENCHMARK,
    cuts::REACTION,
    cuts::UNIX,
    packets::BENCHMARK,
    throughput::HARDEST,
    throughput::OTHERS,
    throughput::UNIX,
    sweep::BENCHMARK,
    idle::BENCHMARK,
    report::BENCHMARK,
    explore::SWARMS,
    explore::SEEDED,
    explore::REPROS,
    explore::QUEUES,
    compared::QUEUES,
    compared::CAREFUL,
    programs::BENCHMARK,
    programs::RECORD,
    shops::SHOPS,
    shops::SUITE,
];

fn main() -> ExitCode {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    let names: Vec<_> = BENCHMARKS.iter().map(|benchmark| benchmark.name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!(
            "there is no benchmark `{unknown}`; there are: {}",
            names.join(", ")
        );
        return ExitCode::from(2);
    }

    print_host();
    let mut outcome = ExitCode::SUCCESS;
    for benchmark in BENCHMARKS {
        let named = wanted.iter().any(|name| name == benchmark.name);
        if named || wanted.is_empty() && benchmark.is_quick {
            println!("\n{}", benchmark.name);
            if (benchmark.run)() != ExitCode::SUCCESS {
                outcome = ExitCode::FAILURE;
            }
        }
    }
    outcome
}

fn print_host() {
    use procfs::Current;
    let cpus = procfs::CpuInfo::current().unwrap();
    println!(
        "Linux {}, {} × {}, load {:.1}",
        std::fs::read_to_string("/proc/sys/kernel/osrelease")
            .unwrap()
            .trim(),
        cpus.num_cores(),
        cpus.model_name(0).unwrap_or("unnamed CPU"),
        procfs::LoadAverage::current().unwrap().one,
    );
}
