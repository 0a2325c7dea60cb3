//! What a SIGKILL of pgchaos leaves in the containers and in Docker's rules.

use std::fs;
use std::process::{Command, Stdio};

use pgchaos_tests::*;

use crate::engine::docker;
use crate::lab::*;

fn rules() -> String {
    output_of(Command::new(host::program("nft")).args(["--stateless", "list", "ruleset"]))
}

fn stopped_backends() -> usize {
    let all = procfs::process::all_processes().unwrap().flatten();
    let stats = all.filter_map(|process| process.stat().ok());
    stats
        .filter(|it| it.comm == "postgres" && it.state == 'T')
        .count()
}

#[test]
fn held_connections_and_a_stopped_backend_go_on() {
    let lab = Lab::enter();
    let (worker, rules_before) = (agent_in(WORKERS[0]), rules());
    let [silenced, stalled, orphaned] = [(); 3].map(|()| worker.connect(DB));
    let mut run = lab.run(
        "--compose lab/worker",
        &[
            "kind = 'blackhole', when = 'before-commit', sql = 'values (0)'",
            "kind = 'stall', when = 'in-flight', sql = 'values (1)'",
            "kind = 'orphan', when = 'before-commit', sql = 'values (2)'",
        ],
    );
    // Under TLS a blackhole keeps the commit from running by stopping the backend.
    let mut psql = psql_in(WORKERS[1]);
    psql.arg("--command=insert into notes values (0)");
    let mut psql = Process::spawn(
        psql.stdin(Stdio::null()).stdout(Stdio::null()),
        Signal::SIGKILL,
    );
    eventually("a backend is stopped", || stopped_backends() == 1);
    for (n, connection) in [&silenced, &stalled, &orphaned].iter().enumerate() {
        connection.send(&format!("insert into notes values ({n})"));
    }
    run.wait_for_many(Event::Hit, 4);
    silenced.assert_silent();
    stalled.assert_silent();
    assert_eq!(orphaned.read(), RESET);

    let footprint = Footprint::of(&mut run, &lab.pgchaos);
    run.signal(Signal::SIGKILL);
    footprint.assert_gone();
    assert!(silenced.read().is_ok() && stalled.read().is_ok() && psql.wait().success());
    wait_for_end_of(&orphaned);
    assert_eq!(stopped_backends(), 0);
    assert_eq!(sql("select n from notes order by n"), ["0", "0", "1"]);
    assert_eq!(rules(), rules_before);
}

#[test]
fn a_frozen_and_limited_container_is_as_it_was() {
    let lab = Lab::enter();
    let worker = agent_in(WORKERS[0]);
    let connection = worker.connect(DB);
    let id = docker(&format!("inspect --format={{{{.Id}}}} {}", WORKERS[0]));
    let folder = Cgroup::mount().join(format!("system.slice/docker-{id}.scope"));
    let files = ["cgroup.freeze", "cpu.max", "memory.high"];
    let settings = || files.map(|file| fs::read_to_string(folder.join(file)).unwrap());
    let before = settings();
    let faults = [
        "kind = 'freeze'",
        "kind = 'throttle', cpu = '10%'",
        "kind = 'memory', limit = '64MiB'",
    ];
    let mut run = lab.run("--compose lab/worker", &faults);
    eventually("each setting has changed", || {
        settings()
            .iter()
            .zip(&before)
            .all(|(now, then)| now != then)
    });

    let footprint = Footprint::of(&mut run, &lab.pgchaos);
    run.signal(Signal::SIGKILL);
    footprint.assert_gone();
    assert_eq!(settings(), before);
    connection.assert_works();
}
