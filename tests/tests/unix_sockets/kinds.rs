//! What the agent and the server each see of each kind.

use super::*;

const LOCK: &str = "select pg_advisory_lock(42)";

fn is_locked(scene: &Scene) -> bool {
    scene.postgres.count("pg_locks where locktype = 'advisory'") == 1
}

#[test]
fn a_sweep_ends_idle_and_busy_connections_and_those_over_tcp() {
    let scene = Scene::create();
    for kind in ["reset", "close"] {
        let (idle, busy, over_tcp) = (
            scene.connect_locally(),
            scene.connect_locally(),
            scene.connect(),
        );
        busy.send("select pg_sleep(2)");
        let mut run = scene.inject(kind);
        assert_ended(idle.read());
        assert_ended(busy.read());
        assert!(over_tcp.read().is_err());
        run.wait_for_many(Event::Hit, 3);
        scene.postgres.wait_for_end_of(&idle);
        scene.postgres.wait_for_end_of(&busy);
    }
}

#[test]
fn stall_holds_replies_until_it_lifts_and_lets_requests_run() {
    let scene = Scene::create();
    let connection = scene.connect_locally();
    for fault in [
        "stall",
        "stall --when after-commit",
        "stall --when in-flight --sql insert",
    ] {
        scene.postgres.sql("truncate notes");
        let mut run = scene.inject(fault);
        connection.send(INSERT);
        run.wait_for(Event::Hit);
        eventually("the row is stored", || scene.notes() == 1);
        connection.assert_silent();
        run.interrupt();
        assert_eq!(connection.read(), Ok(vec![]));
        connection.assert_works();
    }
}

#[test]
fn a_stall_ends_with_its_hold_or_when_its_client_gives_up() {
    let scene = Scene::create();
    let connection = scene.connect_locally();
    let run = scene.inject("stall --when after-statement --sql slow --hold 40ms");
    (0..5).for_each(|_| drop(connection.query("select 'slow'").unwrap()));
    assert_eq!(run.interrupt().all(Event::Hit).len(), 5);

    let mut run = scene.inject("stall --when after-statement --sql advisory");
    connection.send(LOCK);
    run.wait_for(Event::Hit);
    assert!(is_locked(&scene));
    connection.abandon();
    run.wait_for(Event::ConnectionReleased);
    scene.postgres.wait_for_end_of(&connection);
}

#[test]
fn an_orphan_keeps_its_lock_until_the_fault_lifts_and_never_commits() {
    let scene = Scene::create();
    for when in [
        "now",
        "before-commit",
        "after-statement --sql insert",
        "in-transaction --sql insert",
    ] {
        let connection = scene.connect_locally();
        connection.query(&format!("begin; {LOCK}")).unwrap();
        let mut run = scene.inject(&format!("orphan --when {when}"));
        if when == "now" {
            run.wait_for(Event::Hit);
        }
        assert_ended(
            connection
                .query(INSERT)
                .and_then(|_| connection.query("commit")),
        );
        connection.abandon();
        run.wait_for(Event::ConnectionReleased);
        eventually("the backend is stopped", || is_stopped(&connection));
        assert!(is_locked(&scene), "{when}");
        assert!(run.interrupt().all(Event::Doubt).is_empty(), "{when}");
        assert_eq!(stored_after(&scene, &connection), 0, "{when}");
    }
}

#[test]
fn an_orphan_ends_with_its_hold_its_own_timeout_or_pg_terminate_backend() {
    let scene = Scene::create();
    for (flags, setting, terminates) in
        [("--hold 100ms", 0, false), ("", 300, false), ("", 0, true)]
    {
        let run = scene.inject(&format!("orphan --when before-commit --for 1h {flags}"));
        let connection = scene.connect_locally();
        let begin = format!("set idle_in_transaction_session_timeout = {setting}; begin; {INSERT}");
        connection.query(&begin).unwrap();
        assert_ended(connection.query("commit"));
        if terminates {
            scene.postgres.sql(&format!(
                "select pg_terminate_backend({})",
                connection.backend
            ));
        }
        assert_eq!(stored_after(&scene, &connection), 0);
        assert!(run.interrupt().all(Event::Doubt).is_empty());
    }
}

#[test]
fn a_kind_with_no_meaning_leaves_the_socket_alone_and_says_so() {
    let scene = Scene::create();
    let connection = scene.connect_locally();
    for kind in [
        "blackhole",
        "loss --percent 100",
        "latency --delay 1h",
        "corrupt",
        "vanish",
        "refuse",
        "error --when request",
    ] {
        let mut run = scene.inject(kind);
        let note = run.wait_for(Event::Note)["text"].to_string();
        assert!(
            note.contains("no meaning on a Unix socket"),
            "{kind}: {note}"
        );
        connection.assert_works();
        scene.connect_locally().assert_works();
        assert!(run.interrupt().all(Event::Hit).is_empty(), "{kind}");
    }
}

#[test]
fn the_faults_on_the_server_find_the_backend() {
    let scene = Scene::create();
    let dsn = scene.postgres.socket_dsn();
    for (when, stored) in [("now", 0), ("before-commit", 0), ("after-commit", 1)] {
        let connection = scene.connect_locally();
        let mut run = scene.inject(&format!("terminate --when {when} --dsn '{dsn}'"));
        if when == "now" {
            run.wait_for(Event::Hit);
        }
        assert!(connection.query(INSERT).is_err(), "{when}");
        assert_eq!(stored_after(&scene, &connection), stored, "{when}");
    }
    let connection = scene.connect_locally();
    let raise = "error --severity error --sqlstate 40001 --when before-commit --times 1";
    let _run = scene.inject(&format!("{raise} --dsn '{dsn}'"));
    let failure = connection.query(INSERT).unwrap_err();
    assert!(
        matches!(&failure, Failure::Server { sqlstate, .. } if sqlstate == "40001"),
        "{failure:?}"
    );
    connection.query(INSERT).unwrap();
}

#[test]
fn a_triggered_kill_lands_on_either_side_of_the_commit() {
    let scene = Scene::create();
    let psql = Postgres::system_binaries()
        .join("psql")
        .display()
        .to_string();
    for (when, stored) in [("before-commit", 0), ("after-commit", 1)] {
        let call = scene.wrap(
            &format!("kill --when {when}"),
            &[psql.clone(), format!("--command={INSERT}")],
        );
        let ended = call.env("PGHOST", scene.postgres.socket_folder()).finish();
        assert_eq!(ended.stdout(), "");
        assert_eq!(scene.recorded_hits().len(), 1);
        scene.postgres.wait_for_local_clients_to_end();
        assert_eq!(scene.notes(), stored, "{when}");
    }
}
