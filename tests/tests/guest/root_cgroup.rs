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

/// As systemd mounts it. The option holds for the whole host.
#[test]
fn with_nsdelegate_pgchaos_stays_in_its_cgroup_namespace_and_tells_what_it_cannot_move() {
    host::require_guest();
    let remount = |options| {
        let (flags, none) = (nix::mount::MsFlags::MS_REMOUNT, None::<&str>);
        nix::mount::mount(none, &Cgroup::mount(), none, flags, Some(options)).unwrap();
    };
    remount("nsdelegate");
    let (pgchaos, root, outside) = (Pgchaos::create(), Cgroup::create(), Cgroup::create());
    let confined = |line: &str| {
        let mut call = pgchaos.call(line);
        call.command.in_cgroup_namespace(&root);
        call
    };
    // The guardian has to leave the run's cgroup before it can remove it.
    let experiment =
        "name = 'test'\nduration = '10m'\npostgres.port = 1\n[[fault]]\nkind = 'refuse'";
    pgchaos.write("test.toml", experiment);
    let run = confined("run test.toml --json --out out -- sleep 600");
    run.start().armed().signal(Signal::SIGKILL);
    eventually("the run's cgroup is gone", || {
        let mut entries = std::fs::read_dir(root.path()).unwrap();
        !entries.any(|entry| entry.unwrap().path().is_dir())
    });

    let agent = Agent::start(&outside);
    let ended = confined(&format!("inject freeze --pid {}", agent.pid)).finish();
    ended.says("outside pgchaos's cgroup namespace");
    remount("");
}
