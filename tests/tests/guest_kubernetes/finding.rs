//! Which pods a name finds, and what is said when it finds none.

use pgchaos_tests::*;
use serde_json::{Value, json};

use crate::cluster::{self, DATABASE, inject};
use crate::pod::{Pod, agent_container};

#[test]
fn a_name_takes_in_a_pods_sidecars_and_no_other_pod() {
    let (postgres, pgchaos) = (cluster::postgres(), Pgchaos::create());
    let target = Pod::with_sidecar("shop/worker");
    // The kubelet keeps a guaranteed pod one level higher than the others.
    let mut guaranteed = agent_container("main");
    guaranteed["resources"] = json!({"limits": {"cpu": "500m", "memory": "200Mi"}});
    let namesake = Pod::start("blog/worker", json!({"containers": [guaranteed]}));
    let agents = [
        target.agent("main"),
        target.agent("side"),
        namesake.agent("main"),
    ];
    let [main, side, bystander] = agents.each_ref().map(|it| it.connect(DATABASE));

    let rows = pgchaos.call("ps --json").finish().exits(0).stdout();
    let rows: Vec<Value> = serde_json::from_str(&rows).unwrap();
    let pod_of = |connection: &Connection| {
        let mut rows = rows.iter();
        let row = rows.find(|row| row["client"] == connection.client.to_string());
        row.unwrap()["pod"].as_str().unwrap()
    };
    let shown = [&main, &side, &bystander].map(pod_of);
    assert_eq!(shown, ["shop/worker", "shop/worker", "blog/worker"]);

    let run = inject(&pgchaos, "shop/worker", "reset --for 10m");
    for connection in [main, side] {
        assert_eq!(connection.read(), RESET);
        postgres.wait_for_end_of(&connection);
    }
    let joined = run.interrupt().exits(0).all(Event::AgentJoined);
    assert_eq!(joined.len(), 1);
    assert_eq!(joined[0]["agent"], "shop/worker");
    bystander.assert_works();

    let daemon = Daemon::start(&pgchaos, "--listen 127.0.0.1:0 --allow pod:blog/*");
    let api = daemon.port().with_token();
    let reset = |pod| json!({"kind": "reset", "target": {"pod": pod}});
    for pod in ["shop/worker", "*/worker"] {
        let reply = api.post("injections", &reset(pod));
        reply.is_refused(403, "forbidden", &format!("--allow pod:{pod}"));
    }
    api.start("injections", &reset("blog/*"));
    assert_eq!(bystander.read(), RESET);
}

#[test]
fn what_is_missing_is_named() {
    cluster::postgres();
    let pgchaos = Pgchaos::create();
    let refused = |invocation: Invocation| invocation.finish().exits(2);
    refused(pgchaos.call("inject reset --pod shop/db"))
        .says(r#"no pod "shop/db" runs on this node"#)
        .says("default/db");
    let elsewhere = |line| pgchaos.call(line).env("PGCHAOS_POD_LOGS", "/elsewhere");
    refused(elsewhere("inject reset --pod default/db")).says("/elsewhere has no folder for");

    let status = |doctor: Invocation| {
        let lines: Vec<Value> = serde_json::from_str(&doctor.finish().stdout()).unwrap();
        let pods = lines.into_iter().find(|line| line["check"] == "pods");
        pods.unwrap()["status"].take()
    };
    assert_eq!(status(pgchaos.call("doctor --json")), "ok");
    assert_eq!(status(elsewhere("doctor --json")), "note");
}
