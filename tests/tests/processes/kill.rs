//! `kill`: whom it hits, whom it spares, and what it says of their return.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use pgchaos_tests::*;
use serde_json::json;

use crate::echo::{Echo, inject};

fn supervise(cgroup: &Cgroup, program: &str) -> Process {
    let mut command = Command::new("sh");
    command.args([
        "-c",
        &format!("while :; do {program}; sleep 0.2; done 2>/dev/null"),
    ]);
    Process::spawn(command.in_cgroup(cgroup), Signal::SIGKILL)
}

fn child_called(parent: &Process, word: &str) -> u32 {
    let (pid, mut found) = (parent.pid(), None);
    eventually("the child runs", || {
        let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
        found = children.trim().parse().ok().filter(|child: &u32| {
            std::fs::read_to_string(format!("/proc/{child}/cmdline"))
                .is_ok_and(|line| line.contains(word) && !line.starts_with("sh"))
        });
        found.is_some()
    });
    found.unwrap()
}

#[test]
fn any_signal_reaches_the_target_and_no_neighbour() {
    let (cgroup, pgchaos) = (Cgroup::create(), Pgchaos::create());
    let neighbour = Echo::start(&cgroup);
    for (flag, number) in [
        ("", 9),
        ("--signal term", 15),
        ("--signal 10", 10),
        ("--signal RTMIN+1", 35),
    ] {
        let mut victim = Echo::start(&cgroup);
        let mut run = inject(&pgchaos, &format!("kill {flag} --pid {}", victim.pid()));
        assert_eq!(run.wait_for(Event::Hit)["pids"], json!([victim.pid()]));
        assert_eq!(victim.process.wait().signal(), Some(number));
        assert_eq!(run.wait_for(Event::AgentExited)["killed"], true);
        run.interrupt().exits(0).says("it did not come back");
    }
    neighbour.assert_runs();
}

#[test]
fn the_seed_picks_the_same_few() {
    let pgchaos = Pgchaos::create();
    let dead = |flags: &str| {
        let cgroup = Cgroup::create();
        let mut echoes: Vec<_> = (0..8).map(|_| Echo::start(&cgroup)).collect();
        let ended = inject(&pgchaos, &format!("kill {flags} --cgroup {cgroup}")).interrupt();
        let hit: Vec<_> = ended
            .all(Event::Hit)
            .iter()
            .map(|it| it["pids"][0].clone())
            .collect();
        let is_dead = |echo: &mut Echo| {
            let was_hit = hit.contains(&json!(echo.pid()));
            match was_hit {
                true => assert_eq!(echo.process.wait().signal(), Some(9)),
                false => echo.assert_runs(),
            }
            was_hit
        };
        echoes.iter_mut().map(is_dead).collect::<Vec<_>>()
    };
    let three = dead("--share 3 --seed 1");
    assert_eq!(three.iter().filter(|is| **is).count(), 3);
    assert_eq!(dead("--share 3 --seed 1"), three);
    assert_ne!(dead("--share 3 --seed 2"), three);
    let some = dead("--probability 0.5 --seed 1");
    assert!(some.contains(&true) && some.contains(&false));
    assert_eq!(dead("--probability 0.5 --seed 1"), some);
}

#[test]
fn a_supervised_pid_is_seen_to_come_back_and_its_successor_is_not_hit() {
    let (cgroup, pgchaos) = (Cgroup::create(), Pgchaos::create());
    let supervisor = supervise(&cgroup, "sleep 4711");
    let first = child_called(&supervisor, "4711");
    let mut run = pgchaos.run(&format!(
        "duration = '1500ms'\ntarget.pid = {first}\nexpect.recover_within = '30s'
         [[fault]]\nkind = 'kill'\nevery = '100ms'"
    ));
    let back = run.wait_for(Event::VictimReturned);
    let ended = run.finish().exits(0).says("it came back after");
    assert_eq!(ended.all(Event::Hit).len(), 1);
    assert_eq!(back["pid"], child_called(&supervisor, "4711"));
    let victim = &pgchaos.report()["faults"][0]["victims"][0];
    assert!(
        victim["came_back_after"].as_f64().unwrap() >= 0.19,
        "{victim}"
    );
}

fn tool_server(port: u16) -> String {
    let serve = format!(
        "import socket, time; s = socket.create_server(('127.0.0.1', {port})); time.sleep(600)"
    );
    format!("{} -c \"{serve}\"", host::program("python3").display())
}

#[test]
fn a_listener_needs_no_target_and_is_judged_by_its_return() {
    let (cgroup, pgchaos, port) = (Cgroup::create(), Pgchaos::create(), Postgres::free_port());
    let listens = || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok();
    let mut supervisor = supervise(&cgroup, &tool_server(port));
    eventually("it listens", listens);
    let first = child_called(&supervisor, "socket");
    let dry = pgchaos.call(&format!("inject kill --listener {port} --dry-run"));
    dry.finish()
        .exits(0)
        .says(&format!("-{first}, which listens"));
    let mut run = inject(&pgchaos, &format!("kill --listener {port}"));
    assert_eq!(run.wait_for(Event::Hit)["pids"], json!([first]));
    assert_ne!(run.wait_for(Event::VictimReturned)["pid"], first);
    assert!(listens());
    run.interrupt().exits(0).says("it came back");

    supervisor.signal(Signal::SIGKILL);
    let watched = Echo::start(&cgroup);
    let run = pgchaos.run(&format!(
        "duration = '200ms'\nsettle = '200ms'\ntarget.pid = {}\nexpect.recover_within = '200ms'
         [[fault]]\nkind = 'kill'\nlistener = {port}",
        watched.pid()
    ));
    run.finish().exits(1).says("had not come back");
    assert_eq!(pgchaos.findings(), ["slow-recovery"]);
    watched.assert_runs();
    let nobody = pgchaos.call(&format!("inject kill --listener {port}"));
    nobody.finish().exits(2).says("listens on TCP port");
}

#[test]
fn no_pgchaos_is_hit_though_it_descends_from_the_target() {
    let (cgroup, pgchaos) = (Cgroup::create(), Pgchaos::create());
    let other = Pgchaos::create();
    let frozen = Echo::start(&cgroup);
    let inner = other
        .call(&format!("inject freeze --pid {} --json", frozen.pid()))
        .command;
    let mut parent = other.call("").command;
    let variables: Vec<_> = parent
        .get_envs()
        .filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())))
        .collect();
    parent = Command::new("sh");
    parent
        .args(["-c", "\"$@\" > events 2>&1 & exec cat", "sh"])
        .arg(inner.get_program())
        .args(inner.get_args());
    let mut parent = Echo::from_command(
        parent
            .envs(variables)
            .current_dir(other.folder())
            .in_cgroup(&cgroup),
    );
    let said = || std::fs::read_to_string(other.path("events")).unwrap_or_default();
    eventually("the inner run is armed", || said().contains("\"armed\""));
    let inner_pid = child_called(&parent.process, "inject");

    let mut run = inject(&pgchaos, &format!("kill --pid {}", parent.pid()));
    assert_eq!(run.wait_for(Event::Hit)["pids"], json!([parent.pid()]));
    parent.process.wait();
    frozen.assert_stands_still();
    nix::sys::signal::kill(
        nix::unistd::Pid::from_raw(inner_pid as i32),
        Signal::SIGTERM,
    )
    .unwrap();
    eventually("the inner run ends in order", || {
        said().contains("\"finished\"")
    });
    frozen.assert_runs();
}

#[test]
fn a_built_in_agent_is_fair_though_it_is_pgchaos() {
    let (postgres, pgchaos) = (Postgres::start(), Pgchaos::create());
    let (dsn, program) = (postgres.dsn(), host::pgchaos_binary());
    let line = format!(
        "inject kill --dsn {dsn} -- {} builtin-agent careful",
        program.display()
    );
    pgchaos
        .call(&line)
        .finish()
        .exits(128 + 9)
        .says("kill hit agent-1");
}

#[test]
fn a_killed_agent_is_no_crash_but_one_that_mishandles_a_signal_is() {
    let (postgres, pgchaos) = (Postgres::start(), Pgchaos::create());
    let experiment = |target: &str, signal: &str| {
        format!(
            "duration = '500ms'\nsettle = '1s'\npostgres.dsn = '{}'\ntarget.{target}
             [[fault]]\nkind = 'kill'\nsignal = '{signal}'",
            postgres.dsn()
        )
    };
    let worker = Worker::as_target("");
    let ended = pgchaos.run(&experiment(&worker, "KILL")).finish().exits(0);
    assert_eq!(ended.first(Event::AgentExited)["signal"], 9);
    ended.says("agent-1 had not recovered");

    let script = format!(
        "trap 'exit 3' HUP; {} work & wait",
        host::built("test-agent").display()
    );
    let clumsy = format!("command = {:?}", ["sh", "-c", &script]);
    pgchaos.run(&experiment(&clumsy, "HUP")).finish().exits(1);
    assert_eq!(pgchaos.findings(), ["crashed-agent"]);
}
