//! Two pgchaos on one target.

use pgchaos_tests::*;

use crate::{HELD_BACK, conclude};

#[test]
fn neither_can_vouch_for_its_faults_and_traffic_passes_after_both() {
    let scene = Scene::create();
    let connection = scene.connect();
    let mut first = scene.run(
        "duration = '10m'\nsettle = '0s'\nend_early = true
         [[fault]]\nkind = 'stall'\nwhen = 'request'\ntimes = 1\nhold = '500ms'",
    );
    let mut second = scene.inject_at(&format!("--pid {}", scene.agent.pid), "latency --delay 1ms");
    let [first_id, second_id] = [&mut first, &mut second].map(|run| {
        run.wait_for(Event::Started)["run"]
            .as_str()
            .unwrap()
            .to_owned()
    });
    let footprints = [&mut first, &mut second].map(|run| Footprint::of(run, &scene.pgchaos));
    connection.assert_works();
    first
        .finish()
        .exits(4)
        .says(&format!("the run {second_id}"));
    connection.assert_works();
    // An injection judges nothing, so it has nothing to doubt.
    second
        .interrupt()
        .exits(0)
        .says(&format!("the run {first_id}"));
    footprints.iter().for_each(Footprint::assert_gone);
    connection.assert_works();
}

#[test]
fn both_may_cut_one_connection_and_one_may_die() {
    let scene = Scene::create();
    let [mut killed, mut staying] = [(); 2].map(|()| scene.inject("reset --when before-commit"));
    let footprints = [&mut killed, &mut staying].map(|run| Footprint::of(run, &scene.pgchaos));
    for _ in 0..2 {
        let connection = scene.connect();
        assert_eq!(connection.query(crate::INSERT), RESET);
        scene.postgres.wait_for_end_of(&connection);
        killed.signal(Signal::SIGKILL);
    }
    staying.interrupt().exits(0);
    footprints.iter().for_each(Footprint::assert_gone);
    assert_eq!(scene.connect().query(crate::INSERT), Ok(vec![]));
    assert_eq!(scene.notes(), 1);
}

#[test]
fn a_connection_that_both_orphan_stays_so_until_the_last_ends() {
    let scene = Scene::create();
    let connection = scene.connect();
    let mut runs = [(); 2].map(|()| scene.inject("orphan --when before-commit"));
    // Each must hold the connection before the other ends it.
    runs.iter_mut().for_each(|run| drop(run.stop()));
    connection.send(crate::INSERT);
    runs.iter_mut().for_each(|run| run.signal(Signal::SIGCONT));
    runs.iter_mut()
        .for_each(|run| drop(run.wait_for(Event::Hit)));
    assert_eq!(connection.read(), RESET);
    for run in runs {
        std::thread::sleep(A_WHILE);
        assert!(scene.postgres.has_backend(&connection));
        run.interrupt().exits(0);
    }
    scene.postgres.wait_for_end_of(&connection);
}

#[test]
fn runs_on_different_agents_of_one_cgroup_do_not_mind_each_other() {
    let scene = Scene::create();
    let (neighbour, victim) = (Agent::start(&scene.cgroup), scene.connect());
    let _other = scene.inject_at(&format!("--pid {}", neighbour.pid), "refuse");
    let run = scene.pgchaos.run(&format!(
        "{HELD_BACK}\nduration = '100ms'\ntarget.pid = {}\npostgres.dsn = '{}'
         [[fault]]\nkind = 'reset'",
        scene.agent.pid,
        scene.postgres.dsn()
    ));
    assert_eq!(victim.read(), RESET);
    let _again = scene.connect();
    conclude(run, &scene.pgchaos).exits(0);
}
