//! Resetting thousands of idle connections, against `ss -K`.

use std::fs::File;
use std::process::{Command, ExitCode, Stdio};
use std::thread;
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use pgchaos_tests::{Pgchaos, Place, Process, Signal, host};

use crate::Benchmark;
use crate::crowd::{Crowd, PORT};
use crate::samples::{Milliseconds, Samples};

pub const BENCHMARK: Benchmark = Benchmark {
    name: "sweep",
    is_quick: false,
    run,
};

const PAIRS: usize = 7;
const SPANS: [&str; 3] = [
    "fault to last socket gone",
    "fault to all checked",
    "command to last socket gone",
];

fn run() -> ExitCode {
    let (mut survivors, mut survivors_of_ss) = (0, 0);
    for connections in [1_000, 3_000, 10_000] {
        let mut destroying = Milliseconds::default();
        let mut spans = SPANS.map(|_| (Milliseconds::default(), Samples::default()));
        for _ in 0..PAIRS {
            let mut crowd = Crowd::connect(connections);
            let theirs = destroy(&crowd);
            survivors_of_ss += crowd.survivors(Errno::ECONNABORTED);
            destroying.add_duration(theirs);
            crowd = Crowd::connect(connections);
            for (ours, (times, ratios)) in reset(&crowd).into_iter().zip(&mut spans) {
                times.add_duration(ours);
                ratios.add(ours.div_duration_f64(theirs));
            }
            survivors += crowd.survivors(Errno::ECONNRESET);
        }
        println!(
            "  {connections} connections\n    {:28}{destroying}",
            "ss -K"
        );
        for (span, (times, ratios)) in SPANS.iter().zip(&spans) {
            println!("    {span:28}{times}\n{:32}{}", "", ratios.show(2, "× "));
        }
    }
    println!("  sockets that survived: {survivors} pgchaos, {survivors_of_ss} ss -K");
    u8::from(survivors != 0).into()
}

/// From its start until the last socket is gone.
fn destroy(crowd: &Crowd) -> Duration {
    let mut ss = Command::new(host::program("ss"));
    ss.args(["-K", "-tnH", "dport", "=", &PORT.to_string()]);
    let (began, ended) = run_until_empty(
        ss.in_namespace(&crowd.namespace).stdout(Stdio::null()),
        crowd,
    );
    ended.duration_since(began).unwrap()
}

/// The [`SPANS`]. Like `ss`, pgchaos has no reader meanwhile.
fn reset(crowd: &Crowd) -> [Duration; 3] {
    let (pgchaos, cgroup) = (Pgchaos::create(), &crowd.cgroup);
    let line = format!("inject reset --cgroup {cgroup} --port {PORT} --for 1ms --json");
    let mut command = pgchaos.call(&line).command;
    command.stdout(File::create(pgchaos.path("events")).unwrap());
    let (began, ended) = run_until_empty(command.stderr(Stdio::null()), crowd);
    let events = pgchaos.read("events");
    let time_of = |name: &str| {
        let line = events
            .lines()
            .find(|line| line.contains(&format!(r#""event":"{name}""#)));
        let event: serde_json::Value = serde_json::from_str(line.expect(name)).unwrap();
        humantime::parse_rfc3339(event["time"].as_str().unwrap()).unwrap()
    };
    // A sweep counts as armed once each of its connections is known to have ended.
    let (fired, checked) = (time_of("fault-started"), time_of("armed"));
    [(fired, ended), (fired, checked), (began, ended)]
        .map(|(from, to)| to.duration_since(from).unwrap())
}

/// When the command began; and when the crowd's last socket was gone, or else the command.
fn run_until_empty(command: &mut Command, crowd: &Crowd) -> (SystemTime, SystemTime) {
    let mut process = Process::spawn(command, Signal::SIGTERM);
    let began = SystemTime::now();
    while !crowd.is_empty() && process.child.try_wait().unwrap().is_none() {
        thread::sleep(Duration::from_millis(1));
    }
    let ended = SystemTime::now();
    assert!(process.wait().success());
    (began, ended)
}
