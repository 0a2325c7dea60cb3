//! `throttle` and `memory`, which need controllers that a development host may lack.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use pgchaos_tests::*;
use serde_json::json;

fn read(cgroup: &Path, file: &str) -> String {
    fs::read_to_string(cgroup.join(file)).unwrap().trim().into()
}

fn counter(cgroup: &Path, file: &str, name: &str) -> u64 {
    let text = read(cgroup, file);
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    value.unwrap().parse().unwrap()
}

fn home_of(pid: u32) -> PathBuf {
    let line = read(Path::new(&format!("/proc/{pid}")), "cgroup");
    Cgroup::mount().join(line.strip_prefix("0::/").unwrap())
}

fn shell(cgroup: &Cgroup, script: &str) -> Process {
    host::require_guest();
    let mut command = Command::new("bash");
    command.args(["-c", script]).stdin(Stdio::piped());
    Process::spawn(command.in_cgroup(cgroup), Signal::SIGKILL)
}

/// Writes a file of 8 MB at each line of its input. Its pages count as the cgroup's memory.
fn hoarder(cgroup: &Cgroup, pgchaos: &Pgchaos) -> Process {
    let file = pgchaos.path("hoard");
    shell(
        cgroup,
        &format!(
            "while read -r _; do dd if=/dev/zero of={} bs=1M count=8 status=none; done",
            file.display()
        ),
    )
}

fn inject(pgchaos: &Pgchaos, line: &str) -> Run {
    pgchaos
        .call(&format!("inject {line} --for 10m --json"))
        .start()
        .armed()
}

#[test]
fn a_throttled_pid_is_apart_yet_watched_and_goes_home_when_pgchaos_is_killed() {
    let (outer, pgchaos) = (Cgroup::create(), Pgchaos::create());
    let cgroup = outer.child("shared");
    let service = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, refused) = (
        service.local_addr().unwrap().port(),
        pgchaos.path("refused"),
    );
    let call = format!(
        "true <>/dev/tcp/127.0.0.1/{port} || true >{}",
        refused.display()
    );
    let spinner = shell(&cgroup, &format!("read -r _; {call}; while :; do :; done"));
    let neighbour = shell(&cgroup, "read -r _");
    let run = pgchaos.run(&format!(
        "duration = '10m'\ntarget.pid = {}\nservices.tool = {port}
         [[fault]]\nkind = 'throttle'\ncpu = '5%'
         [[fault]]\nkind = 'refuse'\nservice = 'tool'",
        spinner.pid()
    ));
    let mut run = run.armed();
    let apart = home_of(spinner.pid());
    assert_eq!(read(&apart, "cpu.max"), "5000 100000");
    std::io::Write::write_all(&mut spinner.child.stdin.as_ref().unwrap(), b"\n").unwrap();
    eventually("it is throttled", || {
        counter(&apart, "cpu.stat", "nr_throttled") > 2
    });
    eventually("its new socket is hit", || refused.exists());
    assert_eq!(home_of(neighbour.pid()), cgroup.path());
    assert_eq!(read(cgroup.path(), "cpu.max"), "max 100000");

    run.signal(Signal::SIGKILL);
    eventually("it is home", || home_of(spinner.pid()) == cgroup.path());
    eventually("the controller is off again", || {
        read(outer.path(), "cgroup.subtree_control").is_empty()
    });
    eventually("the enclosure is gone", || !apart.exists());
}

#[test]
fn overlapping_limits_give_the_strictest_and_leave_the_prior_one() {
    let (cgroup, pgchaos) = (Cgroup::create(), [Pgchaos::create(), Pgchaos::create()]);
    let _idler = shell(&cgroup, "read -r _");
    fs::write(Cgroup::mount().join("cgroup.subtree_control"), "+cpu").unwrap();
    fs::write(cgroup.path().join("cpu.max"), "40000 50000").unwrap();
    let limit = || read(cgroup.path(), "cpu.max");
    let strict = inject(
        &pgchaos[0],
        &format!("throttle --cpu 10% --cgroup {cgroup}"),
    );
    let mut mild = inject(
        &pgchaos[1],
        &format!("throttle --cpu 0.5 --cgroup {cgroup}"),
    );
    assert_eq!(limit(), "10000 100000");
    strict.interrupt().exits(0);
    assert_eq!(limit(), "50000 100000");
    mild.signal(Signal::SIGSTOP);
    eventually("the prior limit is back", || limit() == "40000 50000");
}

#[test]
fn resource_exhaustion_puts_pressure_on_memory_and_the_prior_limit_outlives_a_kill() {
    let (cgroup, pgchaos) = (Cgroup::create(), Pgchaos::create());
    fs::write(Cgroup::mount().join("cgroup.subtree_control"), "+memory").unwrap();
    fs::write(cgroup.path().join("memory.high"), "256M").unwrap();
    let hoarder = hoarder(&cgroup, &pgchaos);
    let limit = || read(cgroup.path(), "memory.high").parse::<u64>().unwrap();

    let call = pgchaos.call(&format!(
        "run resource-exhaustion --duration 10m --pid {} --json --out out",
        hoarder.pid()
    ));
    let mut run = call.start().armed();
    assert!(limit() < 8 << 20, "{}", limit());
    let before = counter(cgroup.path(), "memory.events", "high");
    std::io::Write::write_all(&mut hoarder.child.stdin.as_ref().unwrap(), b"\n").unwrap();
    eventually("it meets the limit", || {
        counter(cgroup.path(), "memory.events", "high") > before
    });
    run.signal(Signal::SIGKILL);
    eventually("the prior limit is back", || limit() == 256 << 20);
    eventually("it gets its memory", || {
        fs::metadata(pgchaos.path("hoard")).is_ok_and(|it| it.len() == 8 << 20)
    });
}

#[test]
fn a_killed_daemon_leaves_nothing_limited() {
    let (cgroup, pgchaos) = (Cgroup::create(), Pgchaos::create());
    let _idler = shell(&cgroup, "read -r _");
    let daemon = Daemon::start(&pgchaos, "");
    for (kind, key, value) in [("throttle", "cpu", "5%"), ("memory", "limit", "64MiB")] {
        let target = json!({ "cgroup": cgroup.to_string() });
        let fault = json!({ "kind": kind, key: value, "for": "10m", "target": target });
        daemon.api().start("injections", &fault);
    }
    // A file goes with its controller, if pgchaos had enabled that.
    let limits = || {
        let texts =
            ["cpu.max", "memory.high"].map(|file| fs::read_to_string(cgroup.path().join(file)));
        Vec::from_iter(
            texts
                .into_iter()
                .flatten()
                .filter(|text| !text.starts_with("max")),
        )
    };
    assert_eq!(limits(), ["5000 100000\n", "67108864\n"]);
    daemon.end_with(Signal::SIGKILL);
    none_left("limits", limits);
    none_left("processes", || pgchaos.processes());
}

#[test]
fn a_started_command_is_limited() {
    host::require_guest();
    let pgchaos = Pgchaos::create();
    let own = format!(
        "{}$(cut -d: -f3 /proc/self/cgroup)/memory.high",
        Cgroup::mount().display()
    );
    let script = format!("until [ $(cat {own}) = 67108864 ]; do sleep 0.1; done");
    let mut call = pgchaos.call("inject memory --limit 64MiB --for 10m -- sh -c");
    call.command.arg(script);
    call.finish().exits(0).says("on agent-1");
}
