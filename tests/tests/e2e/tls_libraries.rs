//! The probes in Go and in rustls beyond the drivers' matrix, and the programs that none can read.

use std::fs;
use std::process::Command;

use pgchaos_tests::*;

const GO: Driver = Driver::LibPq("stripped");
const RUST: Driver = Driver::TokioPostgres;
const ON_NOTES: &str = "--sql 'insert into notes' --probes agent";

fn scene() -> Scene {
    Scene::around(Postgres::start_with_tls())
}

fn argv(program: Vec<String>, arguments: &str) -> Vec<String> {
    [program, arguments.split(' ').map(String::from).collect()].concat()
}

/// Runs it in the scene's cgroup, and gives what it printed.
fn run_in(scene: &Scene, argv: &[String]) -> String {
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]).envs(scene.postgres.variables());
    output_of(command.in_cgroup(&scene.cgroup)).trim().into()
}

/// A copy of the driver's program, of which no other test's probes know.
fn copy_of(scene: &Scene, driver: Driver) -> String {
    let copy = scene.pgchaos.path("agent").display().to_string();
    // A child of this process could inherit a descriptor that writes, and keep the copy from running.
    output_of(Command::new("cp").args(driver.argv()).arg(&copy));
    copy
}

#[test]
fn each_of_many_connections_at_once_is_cut_at_its_own_commit() {
    const CUTS: usize = 3 * 8;
    let scene = Scene::around(Postgres::start_with_old_tls(
        "ECDHE-ECDSA-CHACHA20-POLY1305",
    ));
    for driver in [Driver::LibPq("external-pie"), RUST] {
        for (when, stored) in [("before-commit", 0), ("after-commit", CUTS)] {
            scene.postgres.sql("truncate notes, warmups");
            let fault = format!("reset --when {when} {ON_NOTES}");
            let call = scene.wrap(&fault, &argv(driver.argv(), "explicit 3 8"));
            // Go then collects all the time, which stops goroutines and moves their stacks.
            let ended = call
                .env("GOGC", "1")
                .env("GOMAXPROCS", "4")
                .finish()
                .exits(0);
            assert_eq!(ended.stdout(), ["error"; CUTS].join("\n"), "{driver:?}");
            scene.postgres.wait_for_clients(0);
            let counts = (scene.notes(), scene.postgres.count("warmups"));
            assert_eq!(counts, (stored, 7 * CUTS), "{driver:?} {when}");
        }
    }
}

/// Only a probe that reads the replies can know this moment.
#[test]
fn replies_are_read_too() {
    let scene = scene();
    for driver in [GO, RUST] {
        let fault = format!("reset --when in-transaction --min-rows 1 {ON_NOTES}");
        let call = scene.wrap(&fault, &argv(driver.argv(), "explicit 2"));
        assert_eq!(
            call.finish().exits(0).stdout(),
            "error\nerror",
            "{driver:?}"
        );
        scene.postgres.wait_for_clients(0);
        assert_eq!((scene.notes(), scene.recorded_hits().len()), (0, 2));
    }
}

#[test]
fn a_connection_that_was_open_before_the_run_is_read() {
    for driver in [GO, RUST] {
        let scene = scene();
        let mut holder = scene.postgres.client().unwrap();
        holder.query("begin; lock warmups").unwrap();
        std::thread::scope(|scope| {
            let (argv, variables) = (
                argv(driver.argv(), "explicit 1"),
                scene.postgres.variables(),
            );
            let mut agent = Command::new(&argv[0]);
            agent
                .args(&argv[1..])
                .envs(variables)
                .in_cgroup(&scene.cgroup);
            let agent = scope.spawn(move || output_of(&mut agent));
            eventually("the agent waits for the lock", || {
                scene.postgres.count("pg_locks where not granted") == 1
            });
            let run = scene.inject(&format!("reset --when after-commit {ON_NOTES}"));
            holder.query("commit").unwrap();
            assert_eq!(agent.join().unwrap().trim(), "error", "{driver:?}");
            run.interrupt().exits(0);
        });
        assert_eq!(scene.notes(), 1);
    }
}

#[test]
fn a_program_that_is_copied_over_a_probed_one_is_unharmed_and_read() {
    let scene = scene();
    let run = scene.inject(&format!("reset --when before-commit {ON_NOTES}"));
    for driver in [GO, Driver::LibPq("external-pie"), RUST] {
        let argv = argv(vec![copy_of(&scene, driver)], "explicit 1");
        assert_eq!(run_in(&scene, &argv), "error", "{driver:?}");
    }
    assert_eq!(run.interrupt().exits(0).all(Event::Hit).len(), 3);
}

#[test]
fn tls_that_no_probe_can_read_is_inconclusive_and_says_why() {
    let scene = scene();
    let assert_unread = |program: Vec<String>, reason: &str| {
        let fault = format!("reset --when after-commit {ON_NOTES}");
        let ended = scene.wrap(&fault, &argv(program, "explicit 1")).finish();
        assert_eq!(
            ended.exits(4).says(reason).says("sslmode=disable").stdout(),
            "ok"
        );
    };
    assert_unread(Driver::Pgjdbc.argv(), "it runs on Java");

    let stripped = copy_of(&scene, RUST);
    output_of(Command::new("strip").arg(&stripped));
    assert_unread(vec![stripped], "`agent` has rustls but is stripped");

    let mut bytes = fs::read(&GO.argv()[0]).unwrap();
    let name = b"(*halfConn).encrypt\0";
    let at = bytes.windows(name.len()).position(|it| it == name);
    bytes[at.unwrap() + 2] = b'H';
    fs::write(scene.pgchaos.path("renamed"), bytes).unwrap();
    let renamed = copy_of(&scene, GO);
    output_of(
        Command::new("cp")
            .arg(scene.pgchaos.path("renamed"))
            .arg(&renamed),
    );
    assert_unread(
        vec![renamed],
        "crypto/tls.(*halfConn).encrypt is inlined in it, or has another name",
    );
}

#[test]
fn only_the_programs_for_the_library_that_is_met_are_verified() {
    let (plain, encrypted) = (Scene::create(), scene());
    let verified = |scene: &Scene| {
        let fault = format!("reset --when after-commit {ON_NOTES}");
        let call = scene.wrap(&fault, &argv(GO.argv(), "explicit 1"));
        let log = call.env("PGCHAOS_LOG", "debug").finish().exits(0).stderr();
        ["egress", "server_", "agent_", "go_", "rustls_"]
            .map(|name| log.contains(&format!("verified name=\"pgchaos_{name}")))
    };
    assert_eq!(verified(&plain), [true, false, false, false, false]);
    assert_eq!(verified(&encrypted), [true, false, false, true, false]);
}
