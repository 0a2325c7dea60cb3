//! Whatever is not both the target and the port loses nothing.

use pgchaos_tests::*;

/// Under each kind in turn, the agent is hit and the bystander's open and new connections work.
fn assert_spared(scene: &Scene, target: &str, bystander: &Agent, server: &Postgres) {
    let spared = bystander.connect(server.address());
    for kind in ["reset", "blackhole", "refuse", "loss --percent 100"] {
        let victim = scene.connect();
        let mut run = scene.inject_at(target, kind);
        let _ = scene
            .agent
            .connect_within(scene.postgres.address(), A_WHILE);
        run.wait_for(Event::Hit);
        spared.assert_works();
        let newer = bystander.connect(server.address());
        newer.assert_works();

        let bystanders = [&spared, &newer].map(|connection| connection.client.to_string());
        for hit in run.interrupt().all(Event::Hit) {
            let ours = bystanders.iter().any(|client| hit["client"] == *client);
            assert!(
                !(ours && hit["server"] == server.address().to_string()),
                "{hit}"
            );
        }
        assert_eq!(victim.query("select 1") == RESET, kind == "reset");
    }
}

#[test]
fn a_neighbour_in_the_cgroup_of_a_pid() {
    let scene = Scene::create();
    let neighbour = Agent::start(&scene.cgroup);
    let target = format!("--pid {}", scene.agent.pid);
    assert_spared(&scene, &target, &neighbour, &scene.postgres);
}

#[test]
fn another_cgroup() {
    let scene = Scene::create();
    let elsewhere = Cgroup::create();
    let target = format!("--cgroup {}", scene.cgroup);
    assert_spared(&scene, &target, &Agent::start(&elsewhere), &scene.postgres);
}

#[test]
fn another_port_of_the_same_process() {
    let scene = Scene::create();
    let target = format!("--cgroup {}", scene.cgroup);
    assert_spared(&scene, &target, &scene.agent, &Postgres::start());
}

#[test]
fn another_run_goes_on_when_one_ends() {
    let scene = Scene::create();
    let elsewhere = Cgroup::create();
    let other = Agent::start(&elsewhere);
    let _staying = scene.inject("refuse");
    let leaving = scene.inject_at(&format!("--cgroup {elsewhere}"), "refuse");
    assert_eq!(other.visit(scene.postgres.address()), REFUSED);
    leaving.interrupt();
    other.connect(scene.postgres.address()).assert_works();
    assert_eq!(scene.agent.visit(scene.postgres.address()), REFUSED);
}
