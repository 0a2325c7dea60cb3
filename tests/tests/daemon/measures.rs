//! What the daemon tells: its status, metrics, events and its own description.

use pgchaos_tests::daemon::id_of;
use pgchaos_tests::*;
use serde_json::{Value, json};

use crate::Host;

#[test]
fn health_and_metrics_follow_an_outage_as_it_happens() {
    let host = Host::create();
    assert_eq!(host.api.get("metrics")["recovery_rate"], Value::Null);
    let connection = host.scene.connect();
    let run = host.inject(json!({ "kind": "reset", "when": "before-statement", "times": 1 }));
    assert_eq!(connection.query("select 1"), RESET);
    eventually("the agent is unhealthy", || {
        host.api.get("status")["agents"]["unhealthy"] == 1
    });
    eventually("the firing counts", || {
        host.api.get("metrics")["faults_fired"] == 1
    });
    let second = host.inject(json!({ "kind": "refuse", "probability": 0 }));
    let status = host.api.get("status");
    assert_eq!(status["active"], 2);
    assert_eq!(
        status["agents"],
        json!({ "healthy": 0, "unhealthy": 1, "unknown": 0 })
    );
    host.api.remove(&second);

    host.scene.connect().assert_works();
    eventually("the agent is healthy", || {
        host.api.look_at(&run)["agents"]["healthy"] == 1
    });
    host.api.remove(&run);
    let metrics = host.api.get("metrics");
    assert_eq!(
        metrics["faults_fired_by_kind"],
        json!({ "reset": 1, "refuse": 0 })
    );
    assert_eq!(
        (&metrics["runs"], &metrics["active"]),
        (&json!(2), &json!(0))
    );
    assert_eq!(
        (&metrics["agents_hit"], &metrics["recovery_rate"]),
        (&json!(1), &json!(1.0))
    );
    let seconds = metrics["recovery_seconds"]["median"].as_f64().unwrap();
    let history = host
        .scene
        .pgchaos
        .read(&format!("state/runs/{}/history.jsonl", id_of(&run)));
    let events = history
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let health: Vec<_> = events
        .filter(|event| Event::AgentHealth.is(event))
        .collect();
    assert!((seconds - seconds_between(&health[0], &health[1])).abs() < 1e-9);

    let page = host.api.send("GET", "/metrics", "");
    assert!(page.head.contains("openmetrics-text"));
    let lines = [
        "pgchaos_faults_fired_total{kind=\"reset\"} 1",
        "pgchaos_recovery_rate 1.0",
        "pgchaos_recovery_seconds_count 1",
        "pgchaos_recovery_seconds_bucket{le=\"+Inf\"} 1",
        "pgchaos_verdicts_total{verdict=\"held\"} 0",
        "pgchaos_active 0",
    ];
    for line in lines {
        assert!(
            page.text.lines().any(|its| its == line),
            "no {line} in {}",
            page.text
        );
    }
}

#[test]
fn the_event_stream_is_the_history_with_the_runs_id() {
    let host = Host::create();
    let connection = host.scene.connect();
    let mut all = host.api.listen("events");
    let run = host.inject(json!({ "kind": "reset", "when": "request" }));
    let of_run = host.api.listen(&format!("events?run={}", id_of(&run)));
    let idle = Cgroup::create();
    let other = host.inject(json!({ "kind": "refuse", "target": { "cgroup": idle.to_string() } }));
    assert_eq!(connection.query("select 1"), RESET);
    host.api.remove(&run);

    let of_run: Vec<_> = of_run.collect();
    assert!(of_run.iter().all(|event| event["run"] == run["id"]));
    assert!(of_run.iter().any(|event| Event::Hit.is(event)));
    assert_eq!(of_run.last().unwrap()["event"], "finished");
    let first = all.next().unwrap();
    assert_eq!(
        (&first["event"], &first["run"]),
        (&json!("started"), &run["id"])
    );
    assert!(all.any(|event| Event::Armed.is(&event) && event["run"] == other["id"]));
}

#[test]
fn the_openapi_document_has_every_route_and_no_loose_end() {
    let pgchaos = Pgchaos::create();
    let daemon = Daemon::start(&pgchaos, "");
    let document = daemon.api().get("openapi.json");
    let mut routes = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        let path = path.trim_start_matches("/api/chaos/");
        routes.extend(
            methods
                .as_object()
                .unwrap()
                .keys()
                .map(|method| format!("{method} {path}")),
        );
    }
    routes.sort();
    let expected = "delete injections/{id}, delete runs/{id}, get /metrics, get events, \
        get experiments, get injections, get injections/{id}, get metrics, get runs, get runs/{id}, \
        get runs/{id}/{file}, get status, post experiments/predefined, post injections, post reset";
    assert_eq!(routes.join(", "), expected);

    let text = document.to_string();
    for reference in text.split("\"#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(
            document["components"]["schemas"][name].is_object(),
            "{name}"
        );
    }
}
