//! The state folder, across restarts and within its bound.

use pgchaos_tests::daemon::id_of;
use pgchaos_tests::*;
use serde_json::{Value, json};

use crate::{Host, ids};

fn one_reset(host: &Host) -> Value {
    let _connection = host.scene.connect();
    host.api.remove(&host.inject(json!({ "kind": "reset" })))
}

fn restart(host: Host, flags: &str) -> Host {
    host.daemon.end_with(Signal::SIGTERM).exits(0);
    Host::around(host.scene, flags)
}

#[test]
fn runs_and_metrics_outlast_a_restart_and_only_runs_are_bounded() {
    let host = Host::with("--keep-runs 2");
    let runs = [(); 3].map(|()| one_reset(&host));
    assert_eq!(host.api.get("runs"), json!([runs[2], runs[1]]));
    assert!(
        !host
            .scene
            .pgchaos
            .path(&format!("state/runs/{}", id_of(&runs[0])))
            .exists()
    );
    let metrics = host.api.get("metrics");
    assert_eq!(
        (&metrics["runs"], &metrics["faults_fired"]),
        (&json!(3), &json!(3))
    );

    let host = restart(host, "");
    assert_eq!(host.api.get("runs"), json!([runs[2], runs[1]]));
    assert_eq!(host.api.get("metrics"), metrics);
    let folder = format!("state/runs/{}", id_of(&runs[1]));
    host.scene
        .pgchaos
        .write(&format!("{folder}/agent-1.log"), &"x".repeat(1 << 20));

    let host = restart(host, "--keep-mib 1");
    assert_eq!(ids(&host.api.get("runs")), [id_of(&runs[2])]);
    assert!(!host.scene.pgchaos.path(&folder).exists());
}

#[test]
fn what_it_cannot_read_it_names_and_leaves() {
    let pgchaos = Pgchaos::create();
    let files = [
        ("state/runs/later/run.json", r#"{"format": 99}"#),
        ("state/runs/torn/run.json", r#"{"form"#),
        ("state/runs/notes/mine.txt", "mine"),
    ];
    files
        .iter()
        .for_each(|(name, text)| pgchaos.write(name, text));
    let daemon = Daemon::start(&pgchaos, "--keep-runs 1");
    assert_eq!(daemon.api().get("runs"), json!([]));
    daemon
        .end_with(Signal::SIGTERM)
        .says("has format 99")
        .says("torn/run.json");
    files
        .iter()
        .for_each(|(name, text)| assert_eq!(pgchaos.read(name), *text));

    pgchaos.write("state/metrics.json", r#"{"format": 99}"#);
    Daemon::invocation(&pgchaos, "")
        .finish()
        .exits(2)
        .says("has format 99");
}
