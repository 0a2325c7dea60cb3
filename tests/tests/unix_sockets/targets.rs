//! Whose connections are hit, and whose are not.

use super::*;

const CUT: &str = "reset --when before-commit";

#[test]
fn each_kind_of_target_is_hit_from_its_first_statement_and_its_neighbour_never() {
    let scene = Scene::create();
    let name = host::unique_name();
    let (agent, neighbour) = (Agent::named(&name, &scene.cgroup), &scene.agent);
    let old = neighbour.connect_locally(&scene.postgres).unwrap();
    for target in [format!("--pid {}", agent.pid), format!("--process {name}")] {
        let run = scene.inject_at(&target, CUT);
        let hit = agent.connect_locally(&scene.postgres).unwrap();
        assert_ended(hit.query(INSERT));
        old.query(INSERT).unwrap();
        scene.connect_locally().query(INSERT).unwrap();
        assert_eq!(run.interrupt().all(Event::Hit).len(), 1, "{target}");
    }
    assert_eq!(scene.notes(), 4);
}

#[test]
fn an_agent_in_another_network_namespace_is_hit() {
    let (scene, namespace) = (Scene::create(), Namespace::create());
    let agent = Agent::start_in(&scene.cgroup, &namespace);
    let old = agent.connect_locally(&scene.postgres).unwrap();
    let _run = scene.inject(CUT);
    assert_ended(old.query(INSERT));
    assert_ended(
        agent
            .connect_locally(&scene.postgres)
            .unwrap()
            .query(INSERT),
    );
}

#[test]
fn a_share_picks_among_newcomers() {
    let scene = Scene::create();
    let mut run = scene.inject(&format!("{CUT} --share 1"));
    let agents = [(); 3].map(|()| Agent::start(&scene.cgroup));
    let connections = agents
        .each_ref()
        .map(|it| it.connect_locally(&scene.postgres).unwrap());
    run.wait_for_many(Event::ConnectionOpened, 3);
    let is_cut = |it: &&Connection| it.query("select 1").and_then(|_| it.query(INSERT)).is_err();
    assert_eq!(connections.iter().filter(is_cut).count(), 1);
}

#[test]
fn another_server_of_the_same_program_is_left_alone() {
    let (scene, other) = (Scene::create(), Scene::create());
    let run = scene.inject(CUT);
    assert_ended(scene.connect_locally().query(INSERT));
    scene
        .agent
        .connect_locally(&other.postgres)
        .unwrap()
        .query(INSERT)
        .unwrap();
    assert_eq!(run.interrupt().all(Event::Hit).len(), 1);
}

#[test]
fn a_server_that_starts_or_restarts_during_the_run_is_followed() {
    let mut scene = Scene::create();
    scene.postgres.stop();
    let mut run = scene.inject(CUT);
    scene.postgres.start_again();
    let found_later = scene.connect_locally();
    run.wait_for(Event::ConnectionOpened);
    assert_ended(found_later.query(INSERT));
    scene.postgres.restart();
    assert_ended(scene.connect_locally().query(INSERT));
}

#[test]
fn a_poolers_socket_is_no_quiet_pass() {
    let scene = Scene::create();
    let pooler = PgBouncer::start(&scene.postgres);
    let line = format!(
        "inject {CUT} --port {} -- psql -U postgres -c 'select pg_sleep(3)' -c '{INSERT}'",
        pooler.address.port()
    );
    let call = scene
        .pgchaos
        .call(&line)
        .env("PGHOST", pooler.folder.path());
    let call = call.env("PGPORT", pooler.address.port().to_string());
    call.finish()
        .exits(4)
        .says("cannot follow")
        .says("as with a pooler");
    assert_eq!(scene.notes(), 1);
}

#[test]
fn ps_lists_them() {
    let scene = Scene::create();
    let connection = scene.connect_locally();
    let line = format!("ps --json --port {}", scene.postgres.port);
    let rows: Vec<serde_json::Value> =
        serde_json::from_str(&scene.pgchaos.call(&line).finish().exits(0).stdout()).unwrap();
    let row = rows.iter().find(|it| it["pid"] == scene.agent.pid).unwrap();
    assert_eq!(row["server"], scene.postgres.socket().to_str().unwrap());
    assert_eq!(
        (&row["client"], &row["tls"]),
        (&"[local]".into(), &false.into())
    );
    assert_eq!(
        (&row["backend"], &row["idle"]),
        (&connection.backend.into(), &true.into())
    );
}
