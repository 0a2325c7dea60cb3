//! The gates, and the limits on the blast radius.

use pgchaos_tests::*;

fn reset(scene: &Scene) -> Invocation {
    let (cgroup, port) = (&scene.cgroup, scene.postgres.port);
    scene.pgchaos.call(&format!(
        "inject reset --for 200ms --cgroup {cgroup} --port {port}"
    ))
}

#[test]
fn nothing_is_injected_unless_enabled() {
    let scene = Scene::create();
    let connection = scene.connect();
    let unset = || reset(&scene).without_env("PGCHAOS_ENABLED");
    unset()
        .finish()
        .exits(2)
        .says("PGCHAOS_ENABLED=true")
        .says("inject reset --for 200ms");
    unset()
        .under_sudo()
        .finish()
        .exits(2)
        .says("sudo PGCHAOS_ENABLED=true");
    for value in ["false", "0", ""] {
        reset(&scene)
            .env("PGCHAOS_ENABLED", value)
            .finish()
            .exits(2);
    }
    connection.assert_works();
}

#[test]
fn the_stop_file_refuses_to_arm() {
    let scene = Scene::create();
    let connection = scene.connect();
    scene.pgchaos.create_stop_file();
    let path = scene.pgchaos.path("stop");
    reset(&scene).finish().exits(2).says(path.to_str().unwrap());
    connection.assert_works();
}

/// Always a dry run, so that a broken limit fails the test and harms nothing.
fn assert_needs(flag: &str, duration: &str, arguments: &str) {
    let pgchaos = Pgchaos::create();
    let file = format!("name = 'limit'\nduration = '{duration}'\n[[fault]]\nkind = 'reset'");
    pgchaos.write("limit.toml", &file);
    let line = format!("run limit.toml --dry-run {arguments}");
    pgchaos.call(&line).finish().exits(2).says(flag);
    pgchaos.call(&format!("{line} {flag}")).finish().exits(0);
}

#[test]
fn the_root_cgroup_needs_a_flag() {
    let port = Postgres::free_port();
    for root in ["/".into(), Cgroup::mount(), Cgroup::mount().join(".")] {
        let arguments = format!("--cgroup {} --port {port}", root.display());
        assert_needs("--allow-root-cgroup", "1s", &arguments);
    }
}

#[test]
fn pid_1_needs_a_flag() {
    let port = Postgres::free_port();
    assert_needs("--allow-pid-1", "1s", &format!("--pid 1 --port {port}"));
}

#[test]
fn the_ssh_port_needs_a_flag() {
    let cgroup = Cgroup::create();
    assert_needs(
        "--allow-ssh-port",
        "1s",
        &format!("--cgroup {cgroup} --port 22"),
    );
}

#[test]
fn over_an_hour_needs_a_flag() {
    let cgroup = Cgroup::create();
    assert_needs(
        "--allow-long-duration",
        "61m",
        &format!("--cgroup {cgroup}"),
    );
}

#[test]
fn the_observer_is_not_hit_from_inside_the_target() {
    let scene = Scene::create();
    let (dsn, cgroup) = (scene.postgres.dsn(), &scene.cgroup);
    let file = format!(
        "name = 'inside'
         duration = '60s'
         postgres.dsn = '{dsn}'
         target.cgroup = '{cgroup}'
         health.sql = 'select count(*) = 0 from notes'
         [[fault]]
         kind = 'blackhole'"
    );
    scene.pgchaos.write("inside.toml", &file);
    let mut call = scene.pgchaos.call("run inside.toml");
    call.command.in_cgroup(cgroup);
    call.finish().exits(2).says("--allow-self");

    let mut call = scene.pgchaos.call("run inside.toml --json --allow-self");
    call.command.in_cgroup(cgroup);
    let mut run = call.start().armed();
    scene.postgres.sql("insert into notes values (1)");
    run.wait_for_with(Event::SwarmHealth, "healthy", false);
    assert!(run.interrupt().all(Event::Hit).is_empty());
}
