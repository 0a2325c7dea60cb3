//! Many clients at once.

use std::collections::BTreeSet;
use std::io::Read;
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::{fs, thread};

use pgchaos_tests::daemon::{id_of, workers_of};
use pgchaos_tests::*;
use serde_json::{Value, json};

use crate::{Host, ids};

const CLIENTS: usize = 20;
const EACH: usize = 10;
const MOST_LIVE: usize = 32;

fn descriptors(pid: u32) -> usize {
    fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count()
}

fn writes_history_of(pid: u32, run: &Value) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd"))
        .into_iter()
        .flatten();
    let mut files = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    files.any(|file| file.ends_with(format!("{}/history.jsonl", id_of(run))))
}

#[test]
fn two_hundred_injections_from_twenty_clients_leave_nothing() {
    let host = Host::create();
    let server = host.scene.postgres.address();
    let bystander = host.scene.connect();
    let before = descriptors(host.daemon.pid());
    let held = Mutex::new(Vec::new());
    let (api, daemon, fault) = (
        &host.api,
        host.daemon.pid(),
        host.aimed(json!({ "kind": "refuse" })),
    );
    let client = || {
        let cgroup = Cgroup::create();
        let agent = Agent::start(&cgroup);
        let mut fault = fault.clone();
        fault["target"] = json!({ "cgroup": cgroup.to_string() });
        for _ in 0..EACH {
            let run = api.start("injections", &fault);
            assert_eq!(agent.visit(server), REFUSED);
            let worker = workers_of(daemon)
                .into_iter()
                .find(|&pid| writes_history_of(pid, &run));
            let objects = BpfObjects::held_by(worker.unwrap());
            let kinds: BTreeSet<_> = objects
                .remaining()
                .into_iter()
                .map(|(kind, _)| kind)
                .collect();
            assert_eq!(kinds.len(), 3, "it holds programs, links and maps");
            held.lock().unwrap().push(objects);
            assert_eq!(api.remove(&run)["errors"], json!([]));
            assert_eq!(agent.visit(server), Ok(vec![vec!["1".into()]]));
        }
    };
    thread::scope(|scope| (0..CLIENTS).for_each(|_| drop(scope.spawn(client))));

    let held = held.into_inner().unwrap();
    none_left("eBPF objects", || {
        held.iter().flat_map(BpfObjects::remaining).collect()
    });
    eventually("the descriptors are closed", || {
        descriptors(daemon) == before
    });
    assert_eq!(workers_of(daemon), [0; 0]);
    assert_eq!(
        host.scene
            .pgchaos
            .path("runtime/runs")
            .read_dir()
            .unwrap()
            .count(),
        0
    );
    let runs = api.get("runs");
    let cgroup_of = |id| Cgroup::mount().join(format!("pgchaos-{id}"));
    assert!(ids(&runs).into_iter().all(|id| !cgroup_of(id).exists()));
    assert_eq!(ids(&runs).len(), CLIENTS * EACH);
    assert_eq!(api.get("metrics")["faults_fired"], CLIENTS * EACH);
    bystander.assert_works();
}

#[test]
fn one_run_over_the_limit_is_refused() {
    let host = Host::create();
    let fault = host.aimed(json!({ "kind": "refuse", "for": "10m" }));
    let runs = [(); MOST_LIVE].map(|()| host.api.start("injections", &fault));
    host.api
        .post("injections", &fault)
        .is_refused(429, "too-many", "32 runs");
    host.api.remove(&runs[0]);
    host.api.start("injections", &fault);
    let stopped = host.api.send("POST", "reset", "").json(200);
    assert_eq!(stopped["stopped"].as_array().unwrap().len(), MOST_LIVE);
    host.scene.connect().assert_works();
}

#[test]
fn no_crowd_of_listeners_keeps_a_fault_from_being_ended() {
    const SEATS: usize = 256;
    let host = Host::create();
    let refuse = || host.inject(json!({ "kind": "refuse", "for": "10m" }));
    let (removed, reset) = (refuse(), refuse());
    let mut seated: Vec<_> = (0..SEATS).map(|_| host.api.listen("events")).collect();
    // More than can wait, and some that never say what they want.
    let mut waiting: Vec<_> = (0..80)
        .map(|_| host.api.request("GET", "events", ""))
        .collect();
    let silent = [(); 8].map(|()| UnixStream::connect(&host.daemon.socket).unwrap());

    assert!(host.api.remove(&removed)["ended"].is_string());
    let ended = host.scene.pgchaos.call("reset --json").finish().exits(0);
    assert_eq!(ended.events(), [json!({ "stopped": [id_of(&reset)] })]);
    host.scene.connect().assert_works();
    host.scene.pgchaos.call("status").finish().exits(0);

    let mut status = [0; 12];
    waiting[0].read_exact(&mut status).unwrap();
    assert!(status.ends_with(b" 429"), "{}", status.escape_ascii());
    drop(silent);
    seated.clear();
    waiting[79].read_exact(&mut status).unwrap();
    assert!(status.ends_with(b" 200"), "{}", status.escape_ascii());
}
