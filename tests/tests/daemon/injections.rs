//! Making, listing and ending injections.

use pgchaos_tests::daemon::id_of;
use pgchaos_tests::*;
use serde_json::json;

use crate::{Host, ids};

const INSERT: &str = "insert into notes values (1)";

#[test]
fn a_fault_is_live_when_the_post_returns_and_gone_when_the_delete_does() {
    let host = Host::create();
    let connection = host.scene.connect();
    let made =
        host.inject(json!({ "kind": "reset", "when": "after-commit", "sql": "insert into" }));
    assert_eq!(made["state"], "armed");
    assert_eq!(made["caller"], "root");
    assert_eq!(ids(&host.api.get("injections")), [id_of(&made)]);
    connection.assert_works();
    assert_eq!(connection.query(INSERT), RESET);
    assert_eq!(host.scene.notes(), 1);

    let removed = host.api.remove(&made);
    assert_eq!(host.scene.connect().query(INSERT), Ok(vec![]));
    assert_eq!(removed["state"], "finished");
    assert_eq!(
        (&removed["exit"], &removed["verdict"]),
        (&json!(0), &json!(null))
    );
    assert_eq!(removed["faults"][0]["fired"], 1);
    assert_eq!(removed["doubts"], json!([]));
    let report = host.api.get(&format!("runs/{}/report.json", id_of(&made)));
    assert_eq!(report["doubts"], json!([]));
    assert_eq!(host.api.get("injections"), json!([]));
    assert_eq!(
        host.api.get(&format!("injections/{}", id_of(&made))),
        removed
    );
    assert_eq!(host.api.remove(&made), removed);
}

#[test]
fn an_injection_that_never_fired_says_why() {
    let host = Host::create();
    let ended = host.api.remove(&host.inject(json!({ "kind": "reset" })));
    assert_eq!(ended["exit"], 4);
    let [doubt] = &ended["doubts"].as_array().unwrap()[..] else {
        panic!("{ended}");
    };
    assert!(
        doubt.as_str().unwrap().contains("no connection to port"),
        "{doubt}"
    );
}

#[test]
fn each_injection_has_its_own_expiry_and_rollback() {
    let host = Host::create();
    let other = Cgroup::create();
    let other_agent = Agent::start(&other);
    let server = host.scene.postgres.address();
    let lasting = host.inject(json!({ "kind": "refuse" }));
    let target = json!({ "cgroup": other.to_string() });
    let brief = host.inject(json!({ "kind": "refuse", "for": "200ms", "target": target }));
    assert!(brief["expires"].as_str() < lasting["expires"].as_str());

    assert_eq!(host.api.wait_for(&brief)["state"], "finished");
    assert_eq!(other_agent.visit(server), Ok(vec![vec!["1".into()]]));
    assert_eq!(host.scene.agent.visit(server), REFUSED);
    assert_eq!(ids(&host.api.get("injections")), [id_of(&lasting)]);
}

#[test]
fn reset_ends_injections_and_experiments_alike() {
    let host = Host::create();
    let connection = host.scene.connect();
    let injection = host.inject(json!({ "kind": "blackhole" }));
    let named = host.aimed(json!({ "name": "lost-commit" }));
    let experiment = host.api.start("experiments/predefined", &named);
    connection.send("select 1");
    connection.assert_silent();

    let answer = host.api.send("POST", "reset", "").json(200);
    assert_eq!(
        answer["stopped"],
        json!([injection["id"], experiment["id"]])
    );
    assert_eq!(host.api.get("injections"), json!([]));
    assert!(connection.read().is_ok());
    assert_eq!(connection.query(INSERT), Ok(vec![]));
    assert_eq!(host.api.look_at(&experiment)["verdict"], "inconclusive");
}

#[test]
fn a_bad_request_is_told_its_cause_in_its_own_terms() {
    let host = Host::create();
    let cases = [
        (json!({ "kind": "rest" }), "did you mean"),
        (
            json!({ "kind": "reset", "wehn": "idle" }),
            "did you mean `when`?",
        ),
        (json!({ "kind": "latency" }), "`delay`"),
        (json!({ "kind": "reset", "for": "2h" }), "over an hour"),
        (json!({ "kind": "reset", "times": -1 }), "times: "),
        (
            json!({ "kind": "reset", "target": "/workers" }),
            "`target` must be an object",
        ),
        (json!({ "kind": "reset", "target": null }), "add `target`"),
        (
            json!({ "kind": "reset", "target": { "cgroup": "/pgchaos-none" } }),
            "no cgroup",
        ),
        (
            json!({ "kind": "reset", "target": { "pid": host.daemon.pid() } }),
            "the daemon itself",
        ),
        (json!({ "when": "idle" }), "`kind`"),
    ];
    for (fault, cause) in cases {
        let reply = host.api.post("injections", &host.aimed(fault));
        reply.is_refused(400, "bad-request", cause);
    }
    for (body, cause) in [
        ("kind=reset", "not JSON"),
        ("", "not JSON"),
        ("[]", "an object"),
    ] {
        host.api
            .send("POST", "injections", body)
            .is_refused(400, "bad-request", cause);
    }
    host.assert_nothing_ran();
}

#[test]
fn what_does_not_exist_is_an_error_in_json() {
    let pgchaos = Pgchaos::create();
    let daemon = Daemon::start(&pgchaos, "");
    let api = daemon.api();
    api.send("DELETE", "injections/7", "")
        .is_refused(404, "not-found", "no run \"7\"");
    api.send("GET", "events?run=7", "")
        .is_refused(404, "not-found", "no run");
    api.send("GET", "nothing", "")
        .is_refused(404, "not-found", "no route");
    api.send("PUT", "reset", "")
        .is_refused(405, "method-not-allowed", "PUT");
    api.send("POST", "/", "")
        .is_refused(405, "method-not-allowed", "POST");
    api.send("GET", "runs/7?wait=soon", "")
        .is_refused(400, "bad-request", "wait");
    api.send("GET", "runs/%ff", "")
        .is_refused(400, "bad-request", "UTF-8");
}

#[test]
fn a_run_whose_caller_leaves_before_it_arms_is_stopped() {
    let host = Host::create();
    let _connection = host.scene.connect();
    let body = host.aimed(json!({ "name": "lost-commit", "baseline": "10m" }));
    let waiting = host
        .api
        .request("POST", "experiments/predefined", &body.to_string());
    eventually("it starts", || host.api.get("injections") != json!([]));
    let run = host.api.get("injections")[0].clone();
    assert_eq!(run["state"], "starting");
    drop(waiting);
    assert_eq!(host.api.wait_for(&run)["expires"], json!(null));
}
