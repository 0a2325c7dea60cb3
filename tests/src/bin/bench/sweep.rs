//! Resetting thousands of idle connections, against `ss -K`.

use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use nix::errno::Errno;
use pgchaos_tests::{Pgchaos, Place, host, seconds_between};

use crate::Benchmark;
use crate::crowd::{Crowd, PORT};
use crate::samples::{Milliseconds, Samples};

pub const BENCHMARK: Benchmark = Benchmark {
    name: "sweep",
    is_quick: false,
    run,
};

const PAIRS: usize = 5;

fn run() -> ExitCode {
    let mut survivors = 0;
    for connections in [1_000, 3_000, 10_000] {
        let [mut destroying, mut sweeping, mut in_all] = <[Milliseconds; 3]>::default();
        let [mut sweep_ratios, mut whole_ratios] = <[Samples; 2]>::default();
        for _ in 0..PAIRS {
            let [mut theirs, mut ours] = [Crowd::create(), Crowd::create()];
            theirs.connect(connections);
            let ss = destroy(&theirs);
            survivors += theirs.survivors(Errno::ECONNABORTED);
            ours.connect(connections);
            let (sweep, whole) = reset(&ours);
            survivors += ours.survivors(Errno::ECONNRESET);
            destroying.add(ss);
            sweeping.add(sweep);
            in_all.add(whole);
            sweep_ratios.add(sweep / ss);
            whole_ratios.add(whole / ss);
        }
        println!("  {connections} connections");
        println!("    ss -K             {destroying}");
        println!("    the sweep         {sweeping}");
        println!("                      {}", sweep_ratios.show(2, "× "));
        println!("    from the command  {in_all}");
        println!("                      {}", whole_ratios.show(2, "× "));
    }
    println!("  {survivors} survivors");
    u8::from(survivors != 0).into()
}

/// In milliseconds.
fn destroy(crowd: &Crowd) -> f64 {
    let mut ss = Command::new(host::program("ss"));
    ss.args(["-K", "-tnH", "dport", "=", &PORT.to_string()]);
    let mut ss = (ss
        .in_namespace(&crowd.namespace)
        .stdout(Stdio::null())
        .spawn())
    .unwrap();
    let began = Instant::now();
    assert!(ss.wait().unwrap().success());
    began.elapsed().as_secs_f64() * 1e3
}

/// The milliseconds until the last connection has ended: from the fault's start, and from the
/// command's. Like `ss`, it has no reader meanwhile.
fn reset(crowd: &Crowd) -> (f64, f64) {
    let (pgchaos, cgroup) = (Pgchaos::create(), &crowd.cgroup);
    let line = format!("inject reset --cgroup {cgroup} --port {PORT} --for 1ms --json");
    let mut command = pgchaos.call(&line).command;
    command.stdout(std::fs::File::create(pgchaos.path("events")).unwrap());
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    let began = std::time::SystemTime::now();
    assert!(child.wait().unwrap().success());
    let events = pgchaos.read("events");
    let first = |name: &str| -> serde_json::Value {
        let line = events
            .lines()
            .find(|line| line.contains(&format!(r#""event":"{name}""#)));
        serde_json::from_str(line.expect(name)).unwrap()
    };
    // A sweep counts as armed once each of its connections is known to have ended.
    let (started, armed) = (first("fault-started"), first("armed"));
    let ended = humantime::parse_rfc3339(armed["time"].as_str().unwrap()).unwrap();
    let whole = ended.duration_since(began).unwrap().as_secs_f64();
    (seconds_between(&started, &armed) * 1e3, whole * 1e3)
}
