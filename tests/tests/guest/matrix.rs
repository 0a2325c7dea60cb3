//! The faults and the triggers.

use pgchaos_tests::*;

#[test]
fn each_kind_works_on_a_cgroup() {
    let scene = Scene::create();
    let connections =
        ["127.0.0.1", "::1"].map(|ip| scene.agent.connect(scene.postgres.address_on(ip)));
    let mut run = scene.inject("reset --for 10m");
    let footprint = Footprint::of(&mut run, &scene.pgchaos);
    for connection in &connections {
        assert_eq!(connection.read(), RESET);
        scene.postgres.wait_for_end_of(connection);
    }
    run.interrupt();
    footprint.assert_gone();

    let connection = scene.connect();
    let run = scene.run(
        "duration = '10m'
         [[fault]]
         kind = 'refuse'
         [[fault]]
         kind = 'blackhole'
         connections = 'existing'",
    );
    assert_eq!(scene.agent.visit(scene.postgres.address()), REFUSED);
    connection.send("select 1");
    connection.assert_silent();
    run.interrupt();
    assert_eq!(connection.read().unwrap(), [["1"]]);
}

/// psql links the system's OpenSSL, so both kinds of probe can read it.
#[test]
fn the_commit_triggers_work_in_plaintext_and_under_tls() {
    let psql = Postgres::system_binaries()
        .join("psql")
        .display()
        .to_string();
    let statements = ["begin", "insert into notes values (1)", "commit"];
    let argv = [
        vec![psql],
        statements.map(|sql| format!("--command={sql}")).into(),
    ]
    .concat();
    let (plain, tls) = (Scene::create(), Scene::around(Postgres::start_with_tls()));
    for (scene, probes) in [(&plain, ""), (&tls, ""), (&tls, "--probes agent")] {
        for (when, stored) in [("before-commit", 0), ("after-commit", 1)] {
            scene.postgres.sql("truncate notes");
            scene
                .wrap(&format!("reset --when {when} {probes}"), &argv)
                .finish()
                .exits(2);
            scene.postgres.wait_for_clients(0);
            assert_eq!(scene.recorded_hits().len(), 1, "{when} {probes}");
            assert_eq!(scene.notes(), stored, "{when} {probes}");
        }
    }
}

#[test]
fn a_stalled_reply_is_delivered_in_the_end() {
    let scene = Scene::create();
    let connection = scene.connect();
    let run = scene.inject("stall --for 10m");
    connection.send("select 1");
    connection.assert_silent();
    run.interrupt();
    assert_eq!(connection.read().unwrap(), [["1"]]);
}
