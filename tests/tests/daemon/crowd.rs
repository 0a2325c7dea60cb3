//! Many clients at once.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::{fs, thread};

use pgchaos_tests::*;
use serde_json::json;

use crate::{Host, ids, workers};

const CLIENTS: usize = 20;
const EACH: usize = 10;
const MOST_LIVE: usize = 32;

fn descriptors(pid: u32) -> usize {
    fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count()
}

/// Such as `("map_id", 7)`, for all that the daemon's workers hold now.
fn objects_held(daemon: u32) -> Vec<(String, u32)> {
    let infos = (workers(daemon).into_iter())
        .flat_map(|pid| {
            fs::read_dir(format!("/proc/{pid}/fdinfo"))
                .into_iter()
                .flatten()
        })
        .filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok());
    let object = |line: &str| {
        let (kind, id) = line.split_once(':')?;
        let is_bpf = ["prog_id", "map_id", "link_id"].contains(&kind);
        is_bpf.then(|| (kind.to_owned(), id.trim().parse().unwrap()))
    };
    infos
        .flat_map(|info| info.lines().filter_map(object).collect::<Vec<_>>())
        .collect()
}

/// A link keeps its program loaded, and a map's entries go with it.
fn objects_loaded() -> BTreeSet<(String, u32)> {
    let programs = aya::programs::loaded_programs()
        .flatten()
        .map(|it| ("prog_id".into(), it.id()));
    let maps = aya::maps::loaded_maps()
        .flatten()
        .map(|it| ("map_id".into(), it.id()));
    programs.chain(maps).collect()
}

#[test]
fn two_hundred_injections_from_twenty_clients_leave_nothing() {
    let host = Host::create();
    let server = host.scene.postgres.address();
    let bystander = host.scene.connect();
    let before = descriptors(host.daemon.pid());
    let held = Mutex::new(BTreeSet::new());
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
            let objects = objects_held(daemon);
            held.lock().unwrap().extend(objects);
            assert_eq!(api.remove(&run)["errors"], json!([]));
            assert_eq!(agent.visit(server), Ok(vec![vec!["1".into()]]));
        }
    };
    thread::scope(|scope| (0..CLIENTS).for_each(|_| drop(scope.spawn(client))));

    let held = held.into_inner().unwrap();
    for kind in ["prog_id", "map_id", "link_id"] {
        let seen = held.iter().filter(|(its, _)| its == kind).count();
        assert!(seen >= CLIENTS * EACH, "saw only {seen} of {kind}");
    }
    eventually("the programs and maps are gone", || {
        held.is_disjoint(&objects_loaded())
    });
    eventually("the descriptors are closed", || {
        descriptors(daemon) == before
    });
    assert_eq!(workers(daemon), [0; 0]);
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
