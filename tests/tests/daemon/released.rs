//! A state folder that a release left: a failed experiment, an aborted injection, and one during
//! which the daemon was killed. The `get-*.json` files are what that release then answered.

use pgchaos_tests::daemon::id_of;
use pgchaos_tests::released::{assert_keeps, with_files_of};
use pgchaos_tests::*;
use serde_json::Value;

#[test]
fn a_released_state_folder_opens_whole() {
    let pgchaos = with_files_of("daemon-1");
    let then = |name: &str| -> Value { serde_json::from_str(&pgchaos.read(name)).unwrap() };
    // The second start reads what this version wrote over the first.
    for _ in 0..2 {
        let daemon = Daemon::start(&pgchaos, "");
        let (api, runs) = (daemon.api(), then("get-runs.json"));
        assert_keeps(&runs, &api.get("runs"), "runs");
        assert_keeps(&then("get-metrics.json"), &api.get("metrics"), "metrics");
        for run in runs.as_array().unwrap() {
            for file in run["files"].as_array().unwrap() {
                let route = format!("runs/{}/{}", id_of(run), file.as_str().unwrap());
                let stored = pgchaos.read(&format!("state/{route}"));
                assert_eq!(api.send("GET", &route, "").text, stored);
            }
        }
        let log = daemon.end_with(Signal::SIGTERM).exits(0).stderr();
        assert!(!log.contains("passing over"), "{log}");
    }

    let runs = then("get-runs.json");
    assert_eq!(runs.as_array().unwrap().len(), 3);
    for run in runs.as_array().unwrap() {
        let folder = format!("state/runs/{}", id_of(run));
        pgchaos.call(&format!("report {folder} --out out")).finish();
        let (then, now) = (then(&format!("{folder}/report.json")), pgchaos.report());
        for key in ["run", "verdict", "exit", "faults"] {
            assert_keeps(&then[key], &now[key], key);
        }
    }
}
