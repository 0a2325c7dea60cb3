//! Which containers a name stands for, and what is said when it stands for none.

use std::process::Command;

use pgchaos_tests::*;
use serde_json::{Value, json};

use crate::engine::{self, docker, docker_command};
use crate::lab::*;

fn json_of(call: Invocation) -> Vec<Value> {
    serde_json::from_str(&call.finish().exits(0).stdout()).unwrap()
}

/// The status and the detail of `doctor`'s lines for containers and for Compose.
fn diagnoses(doctor: Invocation) -> [String; 2] {
    let lines = json_of(doctor);
    ["containers", "Compose"].map(|check| {
        let line = lines.iter().find(|line| line["check"] == check).unwrap();
        let [status, detail] = ["status", "detail"].map(|key| line[key].as_str().unwrap());
        format!("{status}: {detail}")
    })
}

#[test]
fn a_service_is_its_replicas_and_nothing_that_resembles_them() {
    let lab = Lab::enter();
    compose("run --detach --name one-off worker");
    // The labels that a container inherits from an image that Compose built, and a worker's address.
    let lookalike = Agent::from_command(&mut docker_command(
        "run --rm --interactive --network container:lab-worker-1 --volume /run/lab/agent:/agent:ro \
         --label com.docker.compose.project=lab --label com.docker.compose.service=worker \
         postgres:15 /agent",
    ));
    let others = [agent_in(BYSTANDER), agent_in("one-off"), lookalike];
    let workers = WORKERS.map(agent_in);
    let spared = others.each_ref().map(|agent| agent.connect(DB));
    let connections = workers.each_ref().map(|agent| agent.connect(DB));

    let ended = lab.inject("reset --compose lab/worker").finish().exits(0);
    for connection in &connections {
        assert_eq!(connection.read(), RESET);
        wait_for_end_of(connection);
    }
    spared.iter().for_each(Connection::assert_works);
    let joined = ended.all(Event::AgentJoined);
    assert_eq!(
        Vec::from_iter(joined.iter().map(|it| &it["agent"])),
        WORKERS
    );
    docker("rm --force one-off");
}

#[test]
fn a_container_is_shown_and_hit_by_its_name_its_id_or_a_glob() {
    let lab = Lab::enter();
    let [first, second] = WORKERS.map(agent_in);
    let spared = second.connect(DB);
    let rows = json_of(lab.pgchaos.call("ps --json"));
    let is_its = |row: &&Value| row["client"] == spared.client.to_string();
    let row = rows.iter().find(is_its).unwrap();
    assert_eq!(
        (&row["container"], &row["tls"]),
        (&json!(WORKERS[1]), &json!(false))
    );

    let id = docker(&format!("inspect --format={{{{.Id}}}} {}", WORKERS[0]));
    for name in [WORKERS[0], &id[..6], "lab-w*-1"] {
        let connection = first.connect(DB);
        let _run = lab.inject(&format!("reset --container {name}"));
        assert_eq!(connection.read(), RESET, "{name}");
    }
    spared.assert_works();
}

#[test]
fn a_service_of_compose_v1_is_found_too() {
    let lab = Lab::enter();
    let services = "services: {worker: {image: 'postgres:15', entrypoint: [sleep, '100000'], \
        volumes: ['/run/lab/agent:/agent:ro']}}\n\
        networks: {default: {external: true, name: lab_default}}";
    lab.pgchaos.write("old/docker-compose.yml", services);
    let root = host::installed("PGCHAOS_TEST_DOCKER");
    let mut v1 = Command::new(root.join("usr/bin/docker-compose"));
    v1.env("PYTHONPATH", root.join("usr/lib/python3/dist-packages"));
    output_of(
        v1.args(["up", "--detach"])
            .current_dir(lab.pgchaos.path("old")),
    );

    let (old, new) = (agent_in("old_worker_1"), agent_in(WORKERS[0]));
    let (connection, spared) = (old.connect(DB), new.connect(DB));
    let _run = lab.inject("reset --compose o*/worker");
    assert_eq!(connection.read(), RESET);
    spared.assert_works();
    docker("rm --force old_worker_1");
}

#[test]
fn a_daemon_admits_only_the_services_of_its_rule() {
    let lab = Lab::enter();
    let daemon = Daemon::start(&lab.pgchaos, "--listen 127.0.0.1:0 --allow compose:lab/w*");
    let (worker, bystander) = (agent_in(WORKERS[0]), agent_in(BYSTANDER));
    let (connection, spared) = (worker.connect(DB), bystander.connect(DB));
    let caller = daemon.port().with_token();
    let reset = |name| json!({ "kind": "reset", "target": { "compose": name } });
    for name in ["lab/bystander", "lab/*"] {
        let reply = caller.post("injections", &reset(name));
        reply.is_refused(403, "forbidden", "allow-list does not admit");
    }
    caller.start("injections", &reset("lab/worker"));
    assert_eq!(connection.read(), RESET);
    spared.assert_works();
}

#[test]
fn doctor_and_a_refusal_list_what_runs() {
    let lab = Lab::enter();
    let services = "lab/bystander, lab/db, lab/worker";
    let [engine, compose] = diagnoses(lab.pgchaos.call("doctor --json"));
    assert!(engine.starts_with("ok: Docker 20.10"), "{engine}");
    assert_eq!(compose, format!("ok: {services}"));
    let misspelt = lab.pgchaos.call("inject reset --compose lab/wroker");
    misspelt.finish().exits(2).says(services);
}

#[test]
fn an_engine_that_hangs_is_given_up_on() {
    let lab = Lab::enter();
    engine::signal(Signal::SIGSTOP);
    let refused = lab
        .pgchaos
        .call("inject reset --compose lab/worker")
        .finish();
    let [engine, _] = diagnoses(lab.pgchaos.call("doctor --json"));
    engine::signal(Signal::SIGCONT);
    refused.exits(2).says("`docker ps` gave no answer");
    assert!(
        engine.starts_with("note") && engine.contains("does not answer"),
        "{engine}"
    );
    assert!(lab.pgchaos.processes().is_empty());
}
