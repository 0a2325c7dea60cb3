//! Somebody deletes a cgroup, or the run's folder, during a run.

use std::fs;

use pgchaos_tests::*;

use crate::{HELD_BACK, conclude};

fn swarm(settings: &str) -> String {
    let target = Worker::as_target("");
    format!(
        "{settings}\nduration = '10m'\ntarget.{target}\n[[fault]]\nkind = 'reset'\nevery = '300ms'"
    )
}

fn start_swarm(scene: &Scene, settings: &str) -> (Run, Footprint) {
    let dsn = scene.postgres.dsn();
    let mut run = scene
        .pgchaos
        .run(&swarm(&format!("postgres.dsn = '{dsn}'\n{settings}")));
    run.wait_for(Event::Hit);
    let footprint = Footprint::of(&mut run, &scene.pgchaos);
    (run, footprint)
}

#[test]
fn a_target_that_goes_with_its_cgroup_before_it_has_recovered_is_no_pass() {
    let scene = Scene::create();
    let (doomed, bystander) = (Cgroup::create(), scene.connect());
    let agent = Agent::start(&doomed);
    let victim = agent.connect(scene.postgres.address());
    let mut run = scene.pgchaos.run(&format!(
        "{HELD_BACK}\nduration = '100ms'\ntarget.cgroup = '{doomed}'\npostgres.dsn = '{}'
         [[fault]]\nkind = 'reset'",
        scene.postgres.dsn()
    ));
    let footprint = Footprint::of(&mut run, &scene.pgchaos);
    assert_eq!(victim.read(), RESET);
    let deleted = format!("the cgroup /{} was deleted", doomed.name());
    drop((agent, doomed));
    run.wait_for_with(Event::Note, "text", &*deleted);
    bystander.assert_works();
    conclude(run, &scene.pgchaos)
        .exits(4)
        .says(&deleted)
        .says("1 agent had not recovered");
    footprint.assert_gone();
}

#[test]
fn a_cgroup_that_is_made_again_is_covered_again() {
    let scene = Scene::create();
    let (server, home) = (scene.postgres.address(), scene.cgroup.child("home"));
    let mut run = scene.inject_at(&format!("--cgroup {home}"), "refuse");
    let footprint = Footprint::of(&mut run, &scene.pgchaos);
    assert_eq!(Agent::start(&home).visit(server), REFUSED);
    drop(home);
    let home = scene.cgroup.child("home");
    let successor = Agent::start(&home);
    eventually("it is refused", || successor.visit(server) == REFUSED);
    scene.connect().assert_works();
    run.interrupt().says("/home was deleted");
    footprint.assert_gone();
    successor.connect(server).assert_works();
}

#[test]
fn the_run_s_own_cgroup_goes_with_its_agents_and_its_guardian() {
    let scene = Scene::create();
    let (run, footprint) = start_swarm(&scene, "settle = '0s'");
    drop(Cgroup::claim(footprint.cgroup.clone()));
    run.finish().exits(1).says("ended by signal 9");
    footprint.assert_gone();
    scene.postgres.wait_for_clients(0);
}

#[test]
fn the_guardian_needs_no_folder_to_clear_up() {
    let scene = Scene::create();
    let (mut run, footprint) = start_swarm(&scene, "");
    fs::remove_dir_all(scene.pgchaos.path("runtime")).unwrap();
    run.signal(Signal::SIGKILL);
    footprint.assert_gone();
}

#[test]
fn nor_does_pgchaos_but_it_tells_of_a_rollback_command_that_it_could_not_run() {
    let scene = Scene::create();
    let (run, footprint) = start_swarm(&scene, "rollback.command = ['true']");
    fs::remove_dir_all(scene.pgchaos.path("runtime")).unwrap();
    run.interrupt().exits(5).says("was deleted").says("by hand");
    footprint.assert_gone();
}
