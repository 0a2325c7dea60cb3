//! Where exactly `idle_for`, `after_request_bytes` and a held `error` land.

use std::io::Read;
use std::net::TcpListener;

use pgchaos_tests::*;

use crate::{INSERT, sqlstate};

#[test]
fn idle_for_spares_a_connection_in_use_and_one_in_a_transaction() {
    let scene = Scene::create();
    let (silent, busy, in_transaction) = (scene.connect(), scene.connect(), scene.connect());
    in_transaction.query("begin").unwrap();
    let mut run = scene.inject("reset --idle-for 2s");
    eventually("a connection is hit", || {
        busy.assert_works();
        run.tells_within(Event::Hit, std::time::Duration::from_millis(20))
    });
    assert_eq!(silent.read(), RESET);
    busy.assert_works();
    in_transaction.query("commit").unwrap();
}

#[test]
fn exactly_so_many_bytes_of_an_upload_arrive() {
    let (cgroup, pgchaos) = (Cgroup::create(), Pgchaos::create());
    let (mut caller, server) = (
        Caller::start(&cgroup),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let address = server.local_addr().unwrap();
    for bytes in [0, 7, 5000, 200_001] {
        let line = format!(
            "inject reset --after-request-bytes {bytes} --service {address} --cgroup {cgroup} --json"
        );
        let run = pgchaos.call(&line).start().armed();
        caller.begin(&format!("http://{address}/upload"), 1 << 20, patience());
        let (mut stream, mut received) = (server.accept().unwrap().0, Vec::new());
        assert!(stream.read_to_end(&mut received).is_err());
        assert_eq!(received.len(), bytes);
        assert!(caller.outcome().ends_with("Error"));
        run.interrupt();
    }
}

#[test]
fn a_held_error_leaves_the_connection_open_until_it_lifts() {
    let scene = Scene::create();
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let mut run = scene.inject("error --when before-statement --sql notes --hold 50s");
        let connection = scene.connect();
        connection.send(INSERT);
        run.wait_for(Event::Hit);
        assert_eq!(sqlstate(connection.read_for_a_while()), "57P01");
        scene.postgres.wait_for_end_of(&connection);
        connection.assert_silent();
        run.signal(signal);
        assert_eq!(connection.read(), Err(Failure::EndOfFile));
        run.finish();
    }
    assert_eq!(scene.notes(), 0);
}
