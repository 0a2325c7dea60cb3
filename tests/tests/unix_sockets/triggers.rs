//! Each `when`, on a connection from before the run and on a new one.

use super::*;

/// Gives `check` a connection of each age, with the fault armed.
fn with_each(fault: &str, check: impl Fn(&Scene, &Connection, &mut Run)) {
    let scene = Scene::create();
    for is_old in [true, false] {
        scene.postgres.sql("truncate notes");
        let old = is_old.then(|| scene.connect_locally());
        let mut run = scene.inject(fault);
        check(
            &scene,
            &old.unwrap_or_else(|| scene.connect_locally()),
            &mut run,
        );
        run.interrupt();
    }
}

#[test]
fn request() {
    let scene = Scene::create();
    let connection = scene.connect_locally();
    let _run = scene.inject("reset --when request");
    connection.assert_silent();
    assert_ended(connection.query(INSERT));
    assert_eq!(stored_after(&scene, &connection), 0);
}

#[test]
fn connect_and_login_spare_what_is_open() {
    let scene = Scene::create();
    let open = scene.connect_locally();
    for fault in ["--when connect", "--when login", "--connections new"] {
        let mut run = scene.inject(&format!("close {fault}"));
        assert_ended(scene.agent.connect_locally(&scene.postgres).map(|_| vec![]));
        run.wait_for(Event::Hit);
        open.assert_works();
    }
}

#[test]
fn cancel() {
    let scene = Scene::create();
    let connection = scene.connect_locally();
    let mut run = scene.inject("reset --when cancel");
    connection.send("select pg_sleep(600)");
    let sleeps = || {
        scene
            .postgres
            .count("pg_stat_activity where wait_event = 'PgSleep'")
            == 1
    };
    eventually("the statement runs", sleeps);
    assert_ended(connection.cancel());
    run.wait_for(Event::Hit);
    connection.assert_silent();
    assert!(sleeps());
}

#[test]
fn idle_lands_at_once_or_after_the_transaction() {
    let scene = Scene::create();
    let (idle, busy) = (scene.connect_locally(), scene.connect_locally());
    busy.query("begin").unwrap();
    let _run = scene.inject("reset --when idle");
    assert_ended(idle.read());
    busy.query(INSERT).unwrap();
    busy.assert_silent();
    assert_eq!(busy.query("commit"), Ok(vec![]));
    assert_ended(busy.read());
    assert_eq!(stored_after(&scene, &busy), 1);
}

#[test]
fn idle_for() {
    with_each("reset --when idle --idle-for 300ms", |_, connection, _| {
        assert_ended(connection.read())
    });
}

#[test]
fn before_statement() {
    with_each(
        "reset --when before-statement --sql insert",
        |scene, connection, run| {
            assert_ended(connection.query(INSERT));
            assert_eq!(stored_after(scene, connection), 0);
            let hit = run.wait_for(Event::Hit);
            assert_eq!(hit["statement"], "insert into notes values (?)");
            assert_eq!(hit["unix_socket"]["backend"], connection.backend);
            assert_eq!(
                hit["unix_socket"]["path"],
                scene.postgres.socket().to_str().unwrap()
            );
        },
    );
}

#[test]
fn in_flight() {
    with_each(
        "reset --when in-flight --sql insert",
        |scene, connection, _| {
            let blocker = scene.connect();
            blocker.query("begin; lock notes").unwrap();
            assert_ended(connection.query(INSERT));
            eventually("the statement waits", || {
                scene.postgres.count("pg_locks where not granted") == 1
            });
            blocker.query("rollback").unwrap();
            assert_eq!(stored_after(scene, connection), 1);
        },
    );
}

#[test]
fn after_statement() {
    with_each(
        "reset --when after-statement --sql nextval",
        |scene, connection, _| {
            scene
                .postgres
                .sql("drop sequence if exists runs; create sequence runs");
            connection.query("begin").unwrap();
            assert_ended(connection.query("insert into notes values (nextval('runs'))"));
            assert_eq!(scene.postgres.count("runs where is_called"), 1);
            assert_eq!(stored_after(scene, connection), 0);
        },
    );
}

#[test]
fn in_transaction() {
    with_each("reset --when in-transaction", |scene, connection, _| {
        connection.assert_works();
        assert_eq!(connection.query(&format!("begin; {INSERT}")), Ok(vec![]));
        assert_ended(connection.query("commit"));
        assert_eq!(stored_after(scene, connection), 0);
    });
}

#[test]
fn a_commit_that_is_the_very_first_statement() {
    for (when, stored) in [("before-commit", 0), ("after-commit", 1)] {
        with_each(&format!("close --when {when}"), |scene, connection, _| {
            assert_ended(connection.query(INSERT));
            assert_eq!(stored_after(scene, connection), stored);
        });
    }
}

#[test]
fn a_commit_after_megabytes_each_way_is_still_exact() {
    with_each(
        "reset --when after-commit --skip 1",
        |scene, connection, _| {
            let large = format!(
                "select repeat('x', 3000000), '{}' = ''",
                "y".repeat(1 << 20)
            );
            assert_eq!(connection.query(&large).unwrap()[0][0].len(), 3_000_000);
            connection.query(INSERT).unwrap();
            connection.query(&large).unwrap();
            assert_ended(connection.query(INSERT));
            assert_eq!(stored_after(scene, connection), 2);
        },
    );
}

#[test]
fn after_request_bytes() {
    with_each("reset --after-request-bytes 200", |scene, connection, _| {
        connection.query(INSERT).unwrap();
        assert_ended(connection.query(&format!("{INSERT} -- {}", "x".repeat(300))));
        assert_eq!(stored_after(scene, connection), 1);
    });
}

#[test]
fn after_bytes_lets_exactly_so_many_arrive() {
    let scene = Scene::create();
    let script = r#"
import os, socket, struct, time
s = socket.socket(socket.AF_UNIX)
s.connect(os.environ["SOCKET"])
hello = struct.pack("!I", 3 << 16) + b"user\0postgres\0\0"
s.sendall(struct.pack("!I", len(hello) + 4) + hello)
welcome = b""
while not welcome.endswith(b"Z\0\0\0\5I"): welcome += s.recv(4096)
sql = b"select repeat('x', 1000) from generate_series(1, 5000)\0"
s.sendall(b"Q" + struct.pack("!I", len(sql) + 4) + sql)
print(sum(map(len, iter(lambda: s.recv(512), b""))))"#;
    let argv = ["python3", "-c", script].map(String::from);
    for bytes in [10, 1_234_567] {
        let call = scene.wrap(
            &format!("close --when in-flight --sql repeat --after-bytes {bytes}"),
            &argv,
        );
        let ended = call
            .env("SOCKET", scene.postgres.socket())
            .finish()
            .exits(0);
        assert_eq!(ended.stdout(), bytes.to_string());
    }
}
