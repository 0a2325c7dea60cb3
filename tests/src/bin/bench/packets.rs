//! The time that the programs take for a packet, by the kernel's own counters.

use std::process::{self, ExitCode};

use aya::sys::{Stats, enable_stats};
use pgchaos_tests::Postgres;
use pgchaos_tests::bpf::{self, PACKET_PROGRAM as PACKET, PROBE_PROGRAM as PROBE};

use crate::Benchmark;
use crate::accounts::nanoseconds_a_run;
use crate::pgbench::{COMMIT_TRIGGER, NO_TRIGGER, Pgbench, SELECT};
use crate::samples::Samples;

pub const BENCHMARK: Benchmark = Benchmark {
    name: "packets",
    is_quick: true,
    run,
};

const ROUNDS: usize = 7;
const SECONDS_A_RUN: f64 = 0.3;

fn run() -> ExitCode {
    let _counting = enable_stats(Stats::RunTime).unwrap();
    let [plain, tls] = [Postgres::start(), Postgres::start_with_tls()].map(Pgbench::prepare);
    let size = plain.size(SELECT, SECONDS_A_RUN);
    let cases = [
        ("an empty program", &plain, None, PACKET),
        (
            "another port",
            &plain,
            Some((COMMIT_TRIGGER, tls.port())),
            PACKET,
        ),
        (
            "no trigger",
            &plain,
            Some((NO_TRIGGER, plain.port())),
            PACKET,
        ),
        (
            "trigger",
            &plain,
            Some((COMMIT_TRIGGER, plain.port())),
            PACKET,
        ),
        (
            "trigger, TLS",
            &tls,
            Some((COMMIT_TRIGGER, tls.port())),
            PACKET,
        ),
        (
            "trigger, TLS",
            &tls,
            Some((COMMIT_TRIGGER, tls.port())),
            PROBE,
        ),
    ];
    let mut all = cases.map(|_| Samples::default());
    for _ in 0..ROUNDS {
        for (&(_, pgbench, fault, kind), samples) in cases.iter().zip(&mut all) {
            let measure = |pid| {
                pgbench.run(SELECT, pgbench.port(), size);
                nanoseconds_a_run(pid, kind)
            };
            samples.add(match fault {
                Some((fault, port)) => pgbench.under(fault, port, |run| measure(run.pid())),
                None => {
                    let _attached = bpf::attach_empty_program(&pgbench.scene.cgroup);
                    measure(process::id())
                }
            });
        }
    }
    for ((name, _, _, kind), samples) in cases.iter().zip(&all) {
        let unit = if *kind == PROBE {
            "ns a probe "
        } else {
            "ns a packet"
        };
        println!("  {name:18}{}", samples.show(0, unit));
    }
    println!("  Each includes the counters' own clock reads, which are all of the first.");
    ExitCode::SUCCESS
}
