//! Experiments from the catalogue and from the folder, and what they leave.

use pgchaos_tests::daemon::id_of;
use pgchaos_tests::*;
use serde_json::json;

use crate::Host;

const START: &str = "experiments/predefined";

#[test]
fn a_built_in_experiment_runs_to_a_verdict_and_its_files_are_served() {
    let host = Host::create();
    let connection = host.scene.connect();
    let asked = host.aimed(json!({ "name": "lost_commit_reply", "duration": "10m" }));
    let run = host.api.start(START, &asked);
    assert_eq!(
        (&run["name"], &run["type"]),
        (&json!("lost-commit-reply"), &json!("experiment"))
    );
    assert_eq!(connection.query("insert into notes values (1)"), RESET);
    assert_eq!(host.scene.notes(), 1);

    let route = format!("runs/{}", id_of(&run));
    let stopped = host.api.send("DELETE", &route, "").json(200);
    assert_eq!(stopped["verdict"], "inconclusive");
    assert_eq!(
        stopped["doubts"],
        json!(["a stop through the daemon ended the run early"])
    );
    let files = json!(["history.jsonl", "junit.xml", "report.html", "report.json"]);
    assert_eq!(stopped["files"], files);
    assert_eq!(
        host.api.get(&format!("{route}/report.json"))["faults"][0]["fired"],
        1
    );
    for (file, content_type) in [
        ("history.jsonl", "ndjson"),
        ("junit.xml", "xml"),
        ("report.html", "html"),
    ] {
        let reply = host.api.send("GET", &format!("{route}/{file}"), "");
        assert_eq!(
            reply.text,
            host.scene.pgchaos.read(&format!("state/{route}/{file}"))
        );
        assert!(reply.head.contains(content_type), "{}", reply.head);
        assert!(reply.head.contains("content-security-policy: sandbox"));
    }
    for file in ["run.json", "..%2F..%2Fmetrics.json"] {
        let reply = host.api.send("GET", &format!("{route}/{file}"), "");
        reply.is_refused(404, "not-found", "has no file");
    }
}

#[test]
fn a_file_in_the_folder_may_start_agents_and_run_commands() {
    let pgchaos = Pgchaos::create();
    let daemon = Daemon::start(&pgchaos, "");
    let api = daemon.api();
    let file = format!(
        "name = 'crash'\nhypothesis = 'It lives.'\nduration = '1m'\nend_early = true\nsettle = '1s'\n\
         [target]\n{}\n[[fault]]\nkind = 'reset'\nwhen = 'before-statement'\ntimes = 1\n\
         [rollback]\ncommand = ['sh', '-c', 'env > restored']",
        Worker::as_target("--exit-on-error 3")
    );
    pgchaos.write("experiments/our-crash.toml", &file);
    let offers = api.get("experiments");
    let own = json!({ "name": "our-crash", "hypothesis": "It lives.", "source": "folder" });
    assert_eq!(offers[0], own);
    assert_eq!(offers[1]["source"], "built-in");

    let ended = api.wait_for(&api.start(START, &json!({ "name": "our_crash" })));
    assert_eq!(
        (&ended["verdict"], &ended["exit"]),
        (&json!("failed"), &json!(1))
    );
    assert_eq!(ended["findings"], json!(["crashed-agent"]));
    let log = api.send("GET", &format!("runs/{}/agent-1.log", id_of(&ended)), "");
    assert!(log.text.contains("working as"), "{log:?}");
    let environment = pgchaos.read("experiments/restored");
    assert!(environment.contains("DATABASE_URL=") && !environment.contains(daemon::TOKEN));
    let metrics = api.get("metrics");
    assert_eq!(
        (&metrics["agents_lost"], &metrics["recovery_rate"]),
        (&json!(1), &json!(0.0))
    );
    assert_eq!(metrics["verdicts"]["failed"], 1);
}

#[test]
fn the_daemons_database_serves_a_file_that_names_none() {
    let scene = Scene::create();
    let flags = format!("--dsn {}", scene.postgres.dsn());
    let host = Host::around(scene, &flags);
    let _worker = Worker::start(&host.scene.cgroup, host.scene.postgres.address(), "");
    host.scene.postgres.wait_for_clients(1);
    host.scene.pgchaos.write(
        "experiments/notes.toml",
        "name = 'notes'\nduration = '1m'\nend_early = true\n[[fault]]\nkind = 'reset'\n\
         when = 'before-statement'\ntimes = 1\n[expect]\nno_rows = ['select * from notes']",
    );
    let run = host
        .api
        .start(START, &host.aimed(json!({ "name": "notes", "port": null })));
    assert_eq!(host.api.wait_for(&run)["verdict"], "held");
    let report = host.api.get(&format!("runs/{}/report.json", id_of(&run)));
    let invariant = json!({ "kind": "broken-invariant", "status": "passed" });
    let has_passed = |check: &serde_json::Value| {
        check["kind"] == invariant["kind"] && check["status"] == invariant["status"]
    };
    assert!(
        report["checks"].as_array().unwrap().iter().any(has_passed),
        "{report}"
    );
}

#[test]
fn a_setup_for_a_disposable_server_never_reaches_the_daemons_database() {
    let scene = Scene::create();
    let flags = format!("--dsn {}", scene.postgres.dsn());
    let host = Host::around(scene, &flags);
    host.scene.pgchaos.write(
        "experiments/own.toml",
        "name = 'own'\nduration = '1s'\ntarget.command = ['true']\n\
         postgres.setup = 'insert into notes values (1)'\n[[fault]]\nkind = 'reset'",
    );
    let reply = host.api.post(START, &host.aimed(json!({ "name": "own" })));
    reply.is_refused(400, "bad-request", "`setup` has no database");
    assert_eq!(host.scene.notes(), 0);
}

#[test]
fn an_experiment_that_cannot_run_says_why_and_is_not_kept() {
    let host = Host::create();
    let pgchaos = &host.scene.pgchaos;
    pgchaos.write("experiments/typo.toml", "name = 'typo'\ndurration = '1s'");
    pgchaos.write(
        "experiments/setup.toml",
        "name = 'setup'\nduration = '1s'\npostgres.setup.command = ['false']\n[[fault]]\nkind = 'reset'",
    );
    let post = |body| host.api.post(START, &host.aimed(body));
    post(json!({ "name": "none" })).is_refused(404, "not-found", "no experiment \"none\"");
    post(json!({ "name": "typo" })).is_refused(400, "bad-request", "typo.toml:2:1");
    post(json!({ "name": "setup" })).is_refused(400, "bad-request", "the setup failed");
    post(json!({ "name": 7 })).is_refused(400, "bad-request", "`name` must be text");
    post(json!({ "name": "lost-commit", "fault": [] })).is_refused(
        400,
        "bad-request",
        "unknown field",
    );
    post(json!({ "name": "lost-commit", "target": null })).is_refused(
        400,
        "bad-request",
        "add `target`",
    );
    host.assert_nothing_ran();
}
