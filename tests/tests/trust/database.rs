//! The server stops under the observer, though no fault asked it to.

use pgchaos_tests::*;

use crate::{HELD_BACK, conclude};

#[test]
fn a_server_that_stays_down_is_no_pass() {
    let mut scene = Scene::create();
    let victim = scene.connect();
    let mut run = scene.run(&format!(
        "{HELD_BACK}\nduration = '100ms'\n[[fault]]\nkind = 'reset'"
    ));
    let footprint = Footprint::of(&mut run, &scene.pgchaos);
    assert_eq!(victim.read(), RESET);
    scene.postgres.stop();
    conclude(run, &scene.pgchaos)
        .exits(4)
        .says("observer lost the database")
        .says("for good");
    footprint.assert_gone();
}

#[test]
fn a_lock_that_a_restart_freed_is_not_to_the_agents_credit() {
    let mut scene = Scene::create();
    let victim = scene.connect();
    victim.query("select pg_advisory_lock(7)").unwrap();
    let mut run = scene.run(&format!(
        "{HELD_BACK}\nduration = '3s'\nexpect.locks_freed_within = '1m'
         [[fault]]\nkind = 'orphan'"
    ));
    assert_eq!(victim.read(), RESET);
    scene.postgres.restart();
    scene.connect().assert_works();
    run.wait_for(Event::ServerRestarted);
    conclude(run, &scene.pgchaos)
        .exits(4)
        .says("the server had restarted");
}

#[test]
fn a_restart_that_hid_nothing_is_only_noted() {
    let mut scene = Scene::create();
    let victim = scene.connect();
    let mut run = scene.run(&format!(
        "{HELD_BACK}\nduration = '100ms'\n[[fault]]\nkind = 'reset'"
    ));
    assert_eq!(victim.read(), RESET);
    scene.postgres.restart();
    scene.connect().assert_works();
    run.wait_for(Event::ServerRestarted);
    conclude(run, &scene.pgchaos)
        .exits(0)
        .says("the server had restarted");
}
