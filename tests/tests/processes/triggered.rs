//! `kill` and `freeze` at a moment of the protocol.

use std::process::{Command, Stdio};

use pgchaos_tests::*;
use serde_json::json;

use crate::echo::Echo;

/// It writes `learnt` if it is ever told how its commit went.
fn commit_with_psql(scene: &Scene) -> Process {
    let mut psql = Command::new(Postgres::system_binaries().join("psql"));
    psql.args([
        "-Xq",
        "-c",
        "begin",
        "-c",
        "insert into notes values (1)",
        "-c",
        "commit",
    ]);
    psql.args(["-c", "\\! touch learnt"])
        .envs(scene.postgres.variables());
    let errors = std::fs::File::create(scene.pgchaos.path("errors")).unwrap();
    psql.current_dir(scene.pgchaos.folder())
        .stdout(Stdio::null())
        .stderr(errors);
    Process::spawn(psql.in_cgroup(&scene.cgroup), Signal::SIGKILL)
}

#[test]
fn a_killed_agents_withheld_commit_never_arrives() {
    for postgres in [Postgres::start(), Postgres::start_with_tls()] {
        let scene = Scene::around(postgres);
        let neighbour = Echo::start(&scene.cgroup);
        for (when, stored) in [("before-commit", 0), ("after-commit", 1)] {
            let mut run = scene.inject(&format!("kill --when {when}"));
            let mut psql = commit_with_psql(&scene);
            assert_eq!(run.wait_for(Event::Hit)["pids"], json!([psql.pid()]));
            assert_eq!(
                std::os::unix::process::ExitStatusExt::signal(&psql.wait()),
                Some(9)
            );
            run.interrupt().exits(0);
            scene.postgres.wait_for_clients(0);
            assert_eq!(scene.notes(), stored, "{when}");
            assert_eq!(scene.pgchaos.read("errors"), "");
            assert!(!scene.pgchaos.path("learnt").exists());
        }
        neighbour.assert_runs();
    }
}

#[test]
fn a_frozen_agents_commit_or_its_reply_only_waits() {
    let scene = Scene::create();
    let neighbour = Echo::start(&scene.cgroup);
    for (when, meanwhile, in_the_end) in [("before-commit", 0, 1), ("after-commit", 2, 2)] {
        let mut run = scene.inject(&format!("freeze --when {when}"));
        let mut psql = commit_with_psql(&scene);
        assert_eq!(run.wait_for(Event::Hit)["pids"], json!([psql.pid()]));
        let events = format!("pgchaos-frozen-{}/cgroup.events", psql.pid());
        let events = scene.cgroup.path().join(events);
        eventually("it is frozen", || {
            std::fs::read_to_string(&events)
                .unwrap()
                .contains("frozen 1")
        });
        neighbour.assert_runs();
        std::thread::sleep(A_WHILE);
        assert_eq!(scene.notes(), meanwhile, "{when}");
        run.interrupt().exits(0);
        assert!(psql.wait().success());
        assert_eq!(scene.notes(), in_the_end, "{when}");
    }
}

#[test]
fn a_hold_thaws_the_agent_while_the_fault_goes_on() {
    let scene = Scene::create();
    let connection = scene.connect();
    let mut run = scene.inject("freeze --when after-commit --hold 300ms --for 10m");
    let began = std::time::Instant::now();
    connection.query("insert into notes values (1)").unwrap();
    assert!(began.elapsed().as_millis() >= 290);
    run.wait_for_with(Event::AgentHealth, "state", "healthy");
    connection.assert_works();
}

#[test]
fn a_commit_that_another_fault_withholds_dies_with_its_agent() {
    let scene = Scene::create();
    let connection = scene.connect();
    connection
        .query("begin; insert into notes values (1)")
        .unwrap();
    let mut run = scene.run(
        "duration = '10m'
         [[fault]]\nkind = 'blackhole'\nwhen = 'before-commit'
         [[fault]]\nkind = 'kill'\nat = '2s'",
    );
    connection.send("commit");
    run.wait_for_with(Event::Hit, "kind", "blackhole");
    run.wait_for(Event::VictimEnded);
    run.interrupt();
    scene.postgres.wait_for_end_of(&connection);
    assert_eq!(scene.notes(), 0);
}
