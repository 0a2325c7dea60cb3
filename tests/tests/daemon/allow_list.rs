//! What others than root may aim at.

use std::process::Command;

use pgchaos_tests::*;
use serde_json::{Value, json};

use crate::Host;

const OFF_THE_LIST: &str = "allow-list does not admit";

#[test]
fn by_default_others_may_aim_at_nothing() {
    let host = Host::with("--listen 127.0.0.1:0");
    let connection = host.scene.connect();
    let caller = host.daemon.port().with_token();
    let fault = host.aimed(json!({ "kind": "reset" }));
    caller
        .post("injections", &fault)
        .is_refused(403, "forbidden", OFF_THE_LIST);
    assert_eq!(caller.get("injections"), json!([]));
    host.assert_nothing_ran();
    connection.assert_works();
}

#[test]
fn a_cgroup_rule_admits_that_cgroup_and_its_processes_only() {
    let (scene, other) = (Scene::create(), Cgroup::create());
    let flags = format!("--listen 127.0.0.1:0 --allow cgroup:{}", scene.cgroup);
    let host = Host::around(scene, &flags);
    let name = host::unique_name();
    let stranger = Agent::named(&name, &other);
    let bystander = stranger.connect(host.scene.postgres.address());
    let (caller, own) = (host.daemon.port().with_token(), &host.scene.cgroup);
    let targets = [
        json!({ "cgroup": other.to_string() }),
        json!({ "cgroup": [own.to_string(), other.to_string()] }),
        json!({ "cgroup": format!("{own}/../{}", other.name()) }),
        json!({ "cgroup": format!("{other}*") }),
        json!({ "pid": stranger.pid }),
        json!({ "pid": [host.scene.agent.pid, stranger.pid] }),
        json!({ "process": name }),
    ];
    for target in targets {
        let fault = host.aimed(json!({ "kind": "reset", "target": target }));
        caller
            .post("injections", &fault)
            .is_refused(403, "forbidden", OFF_THE_LIST);
        let experiment = host.aimed(json!({ "name": "kill-everyone", "target": target }));
        caller
            .post("experiments/predefined", &experiment)
            .is_refused(403, "forbidden", OFF_THE_LIST);
    }
    host.assert_nothing_ran();

    for target in [
        json!({ "cgroup": own.to_string() }),
        json!({ "pid": host.scene.agent.pid }),
    ] {
        let connection = host.scene.connect();
        caller.start(
            "injections",
            &host.aimed(json!({ "kind": "reset", "target": target })),
        );
        assert_eq!(connection.read(), RESET);
    }
    bystander.assert_works();
}

#[test]
fn a_pid_is_refused_if_a_child_of_it_is_off_the_list() {
    let (scene, other) = (Scene::create(), Cgroup::create());
    let flags = format!("--listen 127.0.0.1:0 --allow cgroup:{}", scene.cgroup);
    let host = Host::around(scene, &flags);
    let child = host.scene.agent.fork();
    other.adopt(child.pid);
    let fault = host.aimed(json!({ "kind": "reset", "target": { "pid": host.scene.agent.pid } }));
    let reply = host.daemon.port().with_token().post("injections", &fault);
    reply.is_refused(403, "forbidden", &format!("the process {}", child.pid));
}

#[test]
fn a_file_in_the_folder_needs_a_rule_and_vouches_only_for_its_own_target() {
    let host = Host::with("--listen 127.0.0.1:0 --allow experiment:team-*");
    let (cgroup, port) = (&host.scene.cgroup, host.scene.postgres.port);
    let file = format!(
        "name = 'x'\nduration = '1m'\npostgres.port = {port}\ntarget.cgroup = '{cgroup}'\n[[fault]]\nkind = 'refuse'"
    );
    host.scene.pgchaos.write("experiments/team-a.toml", &file);
    host.scene.pgchaos.write("experiments/secret.toml", &file);
    let caller = host.daemon.port().with_token();
    let post = |body| caller.post("experiments/predefined", &body);
    post(json!({ "name": "secret" })).is_refused(403, "forbidden", "experiment:secret");
    post(host.aimed(json!({ "name": "team-a" }))).is_refused(403, "forbidden", "the cgroup");
    for moved in [
        json!({ "name": "team-a", "port": 1 }),
        json!({ "name": "team-a", "services": { "bus": 1 } }),
    ] {
        post(moved).is_refused(403, "forbidden", "`port` or `services`");
    }
    host.assert_nothing_ran();
    post(json!({ "name": "team-a" })).json(201);
    assert_eq!(
        host.scene.agent.visit(host.scene.postgres.address()),
        REFUSED
    );
}

#[test]
fn faults_that_reach_beyond_the_target_need_rules_of_their_own() {
    let scene = Scene::create();
    let (dsn, port) = (scene.postgres.dsn(), scene.postgres.port);
    let flags = format!(
        "--listen 127.0.0.1:0 --dsn {dsn} --allow cgroup:{}",
        scene.cgroup
    );
    let host = Host::around(scene, &format!("{flags} --allow listener:1"));
    let caller = host.daemon.port().with_token();
    let faults = [
        (
            json!({ "kind": "freeze", "listener": port }),
            format!("listener:{port}"),
        ),
        (
            json!({ "kind": "kill", "listener": port }),
            format!("listener:{port}"),
        ),
        (json!({ "kind": "exhaust" }), "--allow database".into()),
    ];
    for (fault, rule) in &faults {
        caller
            .post("injections", fault)
            .is_refused(403, "forbidden", rule);
        caller
            .post("injections", &host.aimed(fault.clone()))
            .is_refused(403, "forbidden", rule);
    }
    for on_the_server in [
        json!({ "kind": "terminate" }),
        json!({ "kind": "terminate", "when": "before-commit" }),
        json!({ "kind": "demote" }),
        json!({ "kind": "error", "severity": "error" }),
    ] {
        caller
            .post("injections", &host.aimed(on_the_server))
            .is_refused(403, "forbidden", "--allow database");
    }
    host.assert_nothing_ran();
    host.scene.connect().assert_works();

    drop(host.daemon);
    let host = Host::around(
        host.scene,
        &format!("{flags} --allow database --allow listener:{port}"),
    );
    let caller = host.daemon.port().with_token();
    for fault in [
        json!({ "kind": "exhaust" }),
        json!({ "kind": "kill", "signal": "CONT", "listener": port }),
    ] {
        let run = caller.start("injections", &fault);
        assert_eq!(caller.remove(&run)["faults"][0]["fired"], 1, "{fault}");
    }
    let fault =
        json!({ "kind": "error", "severity": "error", "sqlstate": "55P03", "sql": "notes" });
    let run = caller.start("injections", &host.aimed(fault));
    let outcome = host.scene.connect().query("table notes");
    assert!(matches!(outcome, Err(Failure::Server { sqlstate, .. }) if sqlstate == "55P03"));
    assert_eq!(caller.remove(&run)["faults"][0]["fired"], 1);
    assert_eq!(host.scene.postgres.traces_of_faults(), [""; 0]);
}

#[test]
fn own_admits_the_processes_of_the_user_on_the_socket() {
    let user = host::unprivileged_user();
    let host = Host::with(&format!("--group {} --allow own", user.gid));
    let program = host.scene.pgchaos.path("agent");
    output_of(
        Command::new("cp")
            .arg(host::built("test-agent"))
            .arg(&program),
    );
    let own = Agent::from_command(
        Command::new(program)
            .in_cgroup(&host.scene.cgroup)
            .unprivileged(),
    );
    let (theirs, roots) = (
        own.connect(host.scene.postgres.address()),
        host.scene.connect(),
    );
    let post_as_user = |target: Value| {
        let body = host.aimed(json!({ "kind": "reset", "target": target }));
        let mut curl = Command::new(host::program("curl"));
        curl.args(["--silent", "--data", &body.to_string(), "--unix-socket"]);
        curl.arg(&host.daemon.socket)
            .arg("http://localhost/api/chaos/injections");
        serde_json::from_str::<Value>(&output_of(curl.unprivileged())).unwrap()
    };
    assert_eq!(
        post_as_user(json!({ "pid": host.scene.agent.pid }))["code"],
        "forbidden"
    );
    assert_eq!(
        post_as_user(json!({ "cgroup": host.scene.cgroup.to_string() }))["code"],
        "forbidden"
    );
    host.assert_nothing_ran();
    assert_eq!(post_as_user(json!({ "pid": own.pid }))["caller"], user.name);
    assert_eq!(theirs.read(), RESET);
    roots.assert_works();
}

#[test]
fn a_caller_with_pids_of_its_own_cannot_aim_by_pid() {
    let host = Host::create();
    let body = host.aimed(json!({ "kind": "reset", "target": { "pid": host.scene.agent.pid } }));
    let mut curl = Command::new(host::program("unshare"));
    curl.args([
        "--pid",
        "--fork",
        "curl",
        "--silent",
        "--data",
        &body.to_string(),
    ]);
    curl.arg("--unix-socket").arg(&host.daemon.socket);
    let answer = output_of(curl.arg("http://localhost/api/chaos/injections"));
    assert!(answer.contains("another PID namespace"), "{answer}");
    host.assert_nothing_ran();
}
