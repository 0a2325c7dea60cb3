//! The commands that look and touch nothing: `ps`, `doctor`, `check` and `--dry-run`.

use pgchaos_tests::*;
use serde_json::Value;

fn ps(scene: &Scene) -> Vec<Value> {
    let call = scene
        .pgchaos
        .call(&format!("ps --port {} --json", scene.postgres.port));
    let ended = call.without_env("PGCHAOS_ENABLED").finish().exits(0);
    serde_json::from_str(&ended.stdout()).unwrap()
}

#[test]
fn ps_shows_who_is_connected() {
    let scene = Scene::create();
    assert!(ps(&scene).is_empty());
    let name = host::unique_name();
    let agent = Agent::named(&name, &scene.cgroup);
    let connection = agent.connect(scene.postgres.address_on("::1"));

    let [row] = &ps(&scene)[..] else {
        panic!("one connection is not one row");
    };
    assert_eq!(row["pid"], agent.pid);
    assert_eq!(row["process"], name);
    assert!(
        row["cgroup"]
            .as_str()
            .unwrap()
            .ends_with(scene.cgroup.name())
    );
    assert_eq!(row["client"], connection.client.to_string());
    assert_eq!(row["server"], scene.postgres.address_on("::1").to_string());
    assert!(row["unit"].is_null() && row["container"].is_null());
    assert_ne!(row["tls"], true);

    let table = scene
        .pgchaos
        .call(&format!("ps --port {}", scene.postgres.port));
    assert!(table.finish().exits(0).stdout().contains(&name));
    connection.assert_works();
}

#[test]
fn ps_sees_into_other_network_namespaces() {
    let namespace = Namespace::create();
    let scene = Scene::around(Postgres::start_with(&PostgresOptions {
        namespace: Some(&namespace),
        ..Default::default()
    }));
    let agent = Agent::start_in(&scene.cgroup, &namespace);
    agent.connect(scene.postgres.address());
    assert_eq!(ps(&scene)[0]["pid"], agent.pid);
}

#[test]
fn doctor_passes_this_host() {
    let ended = Pgchaos::create()
        .call("doctor")
        .without_env("PGCHAOS_ENABLED")
        .finish()
        .exits(0);
    let said = ended.stdout() + &ended.stderr();
    assert!(said.contains("cgroup"), "{said}");
}

#[test]
fn doctor_tells_a_user_to_become_root() {
    let ended = Pgchaos::create()
        .call_unprivileged("doctor")
        .finish()
        .exits(5);
    let said = ended.stdout() + &ended.stderr();
    assert!(said.contains("sudo"), "{said}");
}

#[test]
fn check_needs_neither_root_nor_the_gate() {
    let mut pgchaos = Pgchaos::create();
    pgchaos.write(
        "kill.toml",
        include_str!("../../../experiments/postgres-connection-kill.toml"),
    );
    let call = pgchaos.call_unprivileged("check kill.toml");
    call.without_env("PGCHAOS_ENABLED").finish().exits(0);
}

#[test]
fn a_dry_run_tells_the_plan_and_touches_nothing() {
    let scene = Scene::create();
    let connection = scene.connect();
    let (pid, port) = (scene.agent.pid, scene.postgres.port);
    let line = format!("run postgres-connection-kill --pid {pid} --port {port} --dry-run");
    let ended = scene
        .pgchaos
        .call(&line)
        .without_env("PGCHAOS_ENABLED")
        .finish()
        .exits(0);
    let said = ended.stdout() + &ended.stderr();
    assert!(
        said.contains("reset") && said.contains(&pid.to_string()),
        "{said}"
    );
    connection.assert_works();

    let line = "run postgres-connection-kill --dry-run -- touch touched";
    scene.pgchaos.call(line).finish().exits(0);
    assert!(scene.pgchaos.files_in("").is_empty());
}

#[test]
fn the_catalogue_s_connection_kill_runs_by_name() {
    let scene = Scene::create();
    let connection = scene.connect();
    let (pid, port) = (scene.agent.pid, scene.postgres.port);
    let line = format!("run postgres-connection-kill --pid {pid} --port {port} --json");
    let mut run = scene.pgchaos.call(&line).start();
    let plan = &run.wait_for(Event::Started)["plan"];
    assert_eq!(plan["duration"], "5m");
    assert_eq!(plan["faults"][0]["every"], "30s");
    assert_eq!(plan["abort"]["window"], "1m");
    assert_eq!(connection.read(), RESET);
}
