//! What pgbench loses to a fault that is armed and does not fire, and what it loses to a proxy.

use std::process::ExitCode;

use pgchaos_tests::Postgres;

use crate::Benchmark;
use crate::pgbench::{COMMIT_TRIGGER, NO_TRIGGER, OTHER_WORKLOADS, Pgbench, SELECT, Workload};
use crate::proxies::Proxy;
use crate::samples::Samples;

/// The workload with the most packets for its work, and so the hardest.
pub const HARDEST: Benchmark = Benchmark {
    name: "throughput",
    is_quick: false,
    run: || run(&[SELECT], 81),
};

pub const OTHERS: Benchmark = Benchmark {
    name: "throughput-others",
    is_quick: false,
    run: || run(&OTHER_WORKLOADS, 21),
};

pub const UNIX: Benchmark = Benchmark {
    name: "throughput-unix",
    is_quick: false,
    run: || {
        let pgbench = Pgbench::prepare(Postgres::start()).over_the_unix_socket();
        measure(&pgbench, "Unix socket", &[SELECT], &[], 21);
        ExitCode::SUCCESS
    },
};

/// A machine's speed drifts, so many short pairs tell more than a few long ones.
const SECONDS_A_RUN: f64 = 0.3;
/// A proxy's cost stands far clear of the noise.
const PAIRS_WITH_A_PROXY: usize = 5;

fn run(workloads: &[Workload], pairs: usize) -> ExitCode {
    let ways = [
        ("plaintext", Postgres::start as fn() -> _),
        ("TLS", Postgres::start_with_tls),
    ];
    for (transport, start) in ways {
        let pgbench = Pgbench::prepare(start());
        measure(
            &pgbench,
            transport,
            workloads,
            &Proxy::all(&pgbench.scene),
            pairs,
        );
    }
    ExitCode::SUCCESS
}

fn measure(
    pgbench: &Pgbench,
    transport: &str,
    workloads: &[Workload],
    proxies: &[Proxy],
    pairs: usize,
) {
    let port = pgbench.port();
    for &workload in workloads {
        println!("  {}, {transport}", workload.name);
        let size = pgbench.size(workload, SECONDS_A_RUN);
        let through = |port| pgbench.run(workload, port, size);
        let mut direct_rates = Samples::default();
        let mut compare = |name: &str, pairs, other: &dyn Fn() -> f64| {
            let mut ratios = Samples::default();
            for pair in 0..pairs {
                // Each goes first in half of the pairs.
                let early = (pair % 2 == 0).then(other);
                let direct = through(port);
                ratios.add(early.unwrap_or_else(other) / direct);
                direct_rates.add(direct);
            }
            println!("    {name:16}{}", ratios.show(3, "of direct"));
        };
        // pgchaos is started anew each time, because its probes would slow the direct run too.
        for (name, fault) in [("no trigger", NO_TRIGGER), ("trigger", COMMIT_TRIGGER)] {
            compare(name, pairs, &|| {
                pgbench.under(fault, port, |_| {
                    // The first TLS handshake waits for the probes, which `arming` measures.
                    pgbench.run(SELECT, port, 1);
                    through(port)
                })
            });
        }
        for proxy in proxies {
            compare(proxy.name, PAIRS_WITH_A_PROXY, &|| through(proxy.port));
        }
        println!("    {:16}{}", "direct", direct_rates.show(0, "a second"));
    }
}
