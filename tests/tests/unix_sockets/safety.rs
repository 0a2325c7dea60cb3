//! No backend stays stopped, however pgchaos ends.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::*;

#[test]
fn a_killed_or_frozen_pgchaos_leaves_no_backend_stopped() {
    let scene = Scene::create();
    for signal in [Signal::SIGKILL, Signal::SIGSTOP] {
        let pgchaos = &scene.pgchaos;
        let (stalled, orphan) = (scene.connect_locally(), scene.connect_locally());
        let mut run = scene.run(
            "duration = '1h'
             baseline = '0s'
             fault = [{ kind = 'stall', when = 'after-statement', sql = 'slow' }, { kind = 'orphan', when = 'before-commit' }]",
        );
        stalled.send("select 'slow'");
        assert_ended(orphan.query(INSERT));
        run.wait_for_many(Event::Hit, 2);
        eventually("both are stopped", || {
            is_stopped(&stalled) && is_stopped(&orphan)
        });
        run.signal(signal);
        assert_eq!(stalled.read(), Ok(vec![vec!["slow".into()]]));
        assert_eq!(stored_after(&scene, &orphan), 0);
        scene.connect_locally().query("select 'slow'").unwrap();
        run.signal(Signal::SIGKILL);
        run.finish();
        none_left("guardians", || pgchaos.processes());
    }
    assert!(!scene.postgres.log().contains("reinitializing"));
}

#[test]
fn a_first_backend_that_waits_for_a_frozen_pgchaos_goes_on_even_before_it_is_armed() {
    let scene = Scene::create();
    let mut run = scene.start("baseline = '1h'\nduration = '1s'\nfault = [{ kind = 'reset' }]");
    run.wait_for(Event::Attached);
    run.stop();
    scene.connect_locally().assert_works();
    run.signal(Signal::SIGKILL);
}

#[test]
fn a_target_that_uses_only_tcp_gets_no_probe_on_reads_and_writes() {
    let scene = Scene::create();
    let mut run = scene.inject("reset --when after-commit --times 1");
    let has_probe = |run: &Run, name: &str| BpfObjects::held_by(run.pid()).has_program(name);
    // A bystander on the socket changes nothing.
    scene.postgres.sql("select 1");
    assert_eq!(scene.connect().query(INSERT), RESET);
    run.wait_for(Event::Hit);
    assert!(!has_probe(&run, "pgchaos_unix_wr"));
    scene.connect_locally();
    assert!(has_probe(&run, "pgchaos_unix_wr"));
}

/// `PGCHAOS_TEST_CYCLES` makes a soak of it.
#[test]
fn killed_after_any_event_it_leaves_no_backend_stopped_and_the_server_up() {
    const FAULTS: [&str; 5] = [
        "stall --when after-statement --probability 0.2 --hold 30ms",
        "orphan --when before-commit --probability 0.3 --hold 30ms",
        "orphan --every 20ms --hold 30ms",
        "reset --when after-commit --probability 0.3",
        "close --when in-flight --probability 0.3",
    ];
    let cycles =
        std::env::var("PGCHAOS_TEST_CYCLES").map_or(FAULTS.len(), |it| it.parse().unwrap());
    let (scene, mut random) = (Scene::create(), fastrand::Rng::with_seed(1));
    let agents = [(); 3].map(|()| Agent::start(&scene.cgroup));
    let started = scene
        .postgres
        .sql("select backend_start from pg_stat_activity where backend_type = 'checkpointer'");
    for fault in FAULTS.iter().cycle().take(cycles) {
        let (mut run, is_over) = (scene.inject(fault), AtomicBool::new(false));
        let work = |agent: &Agent| {
            while !is_over.load(Relaxed) {
                if let Ok(connection) = agent.connect_locally(&scene.postgres) {
                    let _may_be_hit = (0..5).try_for_each(|_| connection.query(INSERT).map(drop));
                    connection.abandon();
                }
            }
        };
        std::thread::scope(|scope| {
            agents
                .iter()
                .for_each(|agent| drop(scope.spawn(|| work(agent))));
            let event = *random
                .choice(&[Event::ConnectionOpened, Event::Hit])
                .unwrap();
            run.wait_for_many(event, random.usize(1..12));
            run.signal(Signal::SIGKILL);
            is_over.store(true, Relaxed);
        });
        run.finish();
        none_left("guardians", || scene.pgchaos.processes());
        scene.postgres.wait_for_local_clients_to_end();
    }
    let now = scene
        .postgres
        .sql("select backend_start from pg_stat_activity where backend_type = 'checkpointer'");
    assert_eq!(now, started);
}
