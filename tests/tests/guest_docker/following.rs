//! Containers that start, stop and change while a fault lasts.

use pgchaos_tests::*;

use crate::engine::docker;
use crate::lab::*;

#[test]
fn a_service_is_followed_through_a_restart_scaling_and_recreation() {
    let lab = Lab::enter();
    let bystander = agent_in(BYSTANDER);
    let mut run = lab.inject("refuse --for 30m --compose lab/worker");
    let mut is_refused_as_number = |joined, container| {
        run.wait_for_many(Event::AgentJoined, joined);
        assert_eq!(agent_in(container).visit(DB), REFUSED, "{container}");
        bystander.connect(DB).assert_works();
    };
    docker(&format!("restart {}", WORKERS[0]));
    is_refused_as_number(3, WORKERS[0]);
    up("--scale worker=3 worker");
    is_refused_as_number(4, "lab-worker-3");
    up("--scale worker=3 --force-recreate worker");
    is_refused_as_number(7, WORKERS[0]);
    run.interrupt().exits(0);
    docker("rm --force lab-worker-3");
    agent_in(WORKERS[0]).connect(DB).assert_works();
}

#[test]
fn a_killed_container_is_seen_to_come_back_by_its_restart_policy() {
    let lab = Lab::enter();
    let restarts = |name| docker(&format!("inspect --format={{{{.RestartCount}}}} {name}"));
    let before = [WORKERS[0], WORKERS[1]].map(restarts);
    let mut run = lab.inject(&format!("kill --for 30m --container {}", WORKERS[0]));
    run.wait_for(Event::VictimEnded);
    run.wait_for(Event::VictimReturned);
    run.interrupt().exits(0);
    assert_ne!(restarts(WORKERS[0]), before[0]);
    assert_eq!(restarts(WORKERS[1]), before[1]);
    agent_in(WORKERS[0]).connect(DB).assert_works();
}
