//! Targets in the root cgroup.

use std::process::Command;

use pgchaos_tests::*;

fn agent_in_the_root_cgroup() -> Agent {
    host::require_guest();
    let agent = Agent::from_command(&mut Command::new(host::built("test-agent")));
    std::fs::write(Cgroup::mount().join("cgroup.procs"), agent.pid.to_string()).unwrap();
    agent
}

#[test]
fn a_pid_in_the_root_cgroup_is_hit_and_its_neighbour_is_not() {
    let (target, neighbour) = (agent_in_the_root_cgroup(), agent_in_the_root_cgroup());
    let scene = Scene::create();
    let server = scene.postgres.address();
    let (victim, spared) = (target.connect(server), neighbour.connect(server));
    let _run = scene
        .pgchaos
        .run(&format!(
            "duration = '10m'
         postgres.dsn = '{}'
         target.pid = {}
         [[fault]]
         kind = 'reset'
         [[fault]]
         kind = 'refuse'",
            scene.postgres.dsn(),
            target.pid
        ))
        .armed();
    assert_eq!(victim.read(), RESET);
    scene.postgres.wait_for_end_of(&victim);
    assert_eq!(target.fork().visit(server), REFUSED);
    spared.assert_works();
    neighbour.connect(server).assert_works();
}

#[test]
fn the_root_cgroup_is_hit_only_with_its_flag() {
    let agent = agent_in_the_root_cgroup();
    let scene = Scene::create();
    let connection = agent.connect(scene.postgres.address());
    let line = format!("inject reset --cgroup / --port {}", scene.postgres.port);
    scene.pgchaos.call(&line).finish().exits(2);
    connection.assert_works();
    let _run = scene.inject_at("--cgroup / --allow-root-cgroup", "reset");
    assert_eq!(connection.read(), RESET);
}
