//! How long the faults of a killed daemon last, and what a call to a living one takes.

use std::process::ExitCode;
use std::time::Instant;

use pgchaos_tests::{Daemon, EveryFault, Scene, none_left};
use serde_json::json;

use crate::Benchmark;
use crate::samples::Milliseconds;

pub const BENCHMARK: Benchmark = Benchmark {
    name: "daemon",
    is_quick: true,
    run,
};

const DEATHS: usize = 5;
const CALLS: usize = 20;

fn run() -> ExitCode {
    let mut clearing = Milliseconds::default();
    for _ in 0..DEATHS {
        let mut faults = EveryFault::arm();
        let killed = Instant::now();
        faults.kill_daemon();
        none_left("faults", || faults.leftovers());
        clearing.add_duration(killed.elapsed());
        faults.assert_all_is_well();
    }
    println!("  from SIGKILL until nothing of any lasting fault is left  {clearing}");

    let scene = Scene::create();
    let daemon = Daemon::start(&scene.pgchaos, "");
    let target = json!({ "cgroup": scene.cgroup.to_string() });
    let fault = json!({ "kind": "blackhole", "target": target, "port": scene.postgres.port });
    let [mut making, mut removing] = <[Milliseconds; 2]>::default();
    for _ in 0..CALLS {
        let began = Instant::now();
        let run = daemon.api().start("injections", &fault);
        making.add_duration(began.elapsed());
        let began = Instant::now();
        daemon.api().remove(&run);
        removing.add_duration(began.elapsed());
    }
    println!("  POST injections    {making}");
    println!("  DELETE injections  {removing}");
    ExitCode::SUCCESS
}
