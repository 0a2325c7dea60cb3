//! A daemon, or a run's process, that is stopped, frozen or killed.

use nix::sys::signal::kill;
use nix::unistd::Pid;
use pgchaos_tests::*;
use serde_json::json;

use crate::Host;

#[test]
fn a_killed_daemon_leaves_no_fault_and_its_next_start_marks_the_runs() {
    let mut faults = EveryFault::arm();
    faults.kill_daemon();
    none_left("faults", || faults.leftovers());
    faults.assert_all_is_well();
    faults.assert_next_start_marks_them_interrupted();
}

#[test]
fn a_daemon_that_is_told_to_stop_rolls_back_first() {
    let host = Host::create();
    let run = host.inject(json!({ "kind": "refuse" }));
    let socket = host.daemon.socket.clone();
    host.daemon.end_with(Signal::SIGTERM).exits(0);
    assert!(!socket.exists());
    host.scene.connect().assert_works();
    assert_eq!(
        Host::around(host.scene, "").api.look_at(&run)["state"],
        "finished"
    );
}

#[test]
fn the_faults_of_a_frozen_daemon_end() {
    let mut host = Host::create();
    let connection = host.scene.connect();
    let run = host.inject(json!({ "kind": "stall", "for": "10m" }));
    connection.send("select 1");
    connection.assert_silent();
    host.daemon.signal(Signal::SIGSTOP);
    let answer = connection.read();
    host.daemon.signal(Signal::SIGCONT);
    assert!(answer.is_ok(), "{answer:?}");
    assert_eq!(host.api.wait_for(&run)["exit"], 4);
}

#[test]
fn a_killed_run_takes_no_other_with_it() {
    let host = Host::create();
    let connection = host.scene.connect();
    let doomed = host.inject(json!({ "kind": "blackhole", "connections": "existing" }));
    let [worker] = host.daemon.workers()[..] else {
        panic!("one run has one process");
    };
    let other = host.inject(json!({ "kind": "refuse" }));
    kill(Pid::from_raw(worker.cast_signed()), Signal::SIGKILL).unwrap();

    let ended = host.api.wait_for(&doomed);
    assert_eq!(ended["state"], "interrupted");
    assert!(
        ended["errors"][0].as_str().unwrap().contains("SIGKILL"),
        "{ended}"
    );
    connection.assert_works();
    assert_eq!(host.api.look_at(&other)["state"], "armed");
    assert_eq!(
        host.scene.agent.visit(host.scene.postgres.address()),
        REFUSED
    );
}
