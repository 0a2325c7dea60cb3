//! Which connections a fault takes: `connections`, `times`, `skip` and `probability`.

use pgchaos_tests::*;

/// Connects so many times, one after another, and tells which attempts failed.
fn failures(scene: &Scene, attempts: usize) -> Vec<bool> {
    let fails = |_| scene.agent.visit(scene.postgres.address()).is_err();
    (0..attempts).map(fails).collect()
}

#[test]
fn new_spares_what_was_open() {
    let scene = Scene::create();
    let open = scene.connect();
    let _run = scene.inject("blackhole --connections new");
    let attempt = scene
        .agent
        .connect_within(scene.postgres.address(), A_WHILE);
    assert_eq!(attempt.err(), Some(Failure::Silence));
    open.assert_works();
}

#[test]
fn existing_spares_what_opens_later() {
    let scene = Scene::create();
    let open = scene.connect();
    let _run = scene.inject("blackhole --connections existing");
    scene.connect().assert_works();
    open.send("select 1");
    open.assert_silent();
}

#[test]
fn a_reset_of_new_connections_spares_what_was_open() {
    let scene = Scene::create();
    let open = scene.connect();
    let _run = scene.inject("reset --connections new");
    let later = scene
        .agent
        .connect_within(scene.postgres.address(), patience());
    assert_eq!(later.and_then(|connection| connection.read()), RESET);
    open.assert_works();
}

#[test]
fn skip_and_times_count_new_connections() {
    let scene = Scene::create();
    for kind in ["refuse", "reset --connections new"] {
        let _run = scene.inject(&format!("{kind} --skip 2 --times 3"));
        let expected = [false, false, true, true, true, false, false];
        assert_eq!(failures(&scene, 7), expected, "{kind}");
    }
}

#[test]
fn skip_lets_sweeps_pass() {
    let scene = Scene::create();
    let connection = scene.connect();
    let mut run = scene.inject("reset --every 500ms --skip 2");
    assert_eq!(connection.read(), RESET);
    let hit = run.wait_for(Event::Hit);
    assert!(seconds_between(&run.wait_for(Event::Started), &hit) >= 1.0);
    assert_eq!(hit["firing"], 1);
}

#[test]
fn probability_zero_never_fires() {
    let scene = Scene::create();
    let connections: Vec<_> = (0..20).map(|_| scene.connect()).collect();
    for kind in ["reset --every 100ms", "blackhole", "refuse"] {
        let run = scene.inject(&format!("{kind} --probability 0 --for 1s"));
        connections.iter().for_each(Connection::assert_works);
        assert!(!failures(&scene, 5).contains(&true), "{kind}");
        assert!(run.finish().exits(4).all(Event::Hit).is_empty());
    }
}

#[track_caller]
fn assert_follows_the_seed(choose: impl Fn(u64) -> Vec<bool>) {
    let choice = choose(1);
    assert!(choice.contains(&true) && choice.contains(&false));
    assert_eq!(choose(1), choice);
    assert_ne!(choose(2), choice);
}

#[test]
fn the_seed_decides_which_open_connections_are_reset() {
    let scene = Scene::create();
    assert_follows_the_seed(|seed| {
        let agent = Agent::start(&scene.cgroup);
        let connect = |_| agent.connect(scene.postgres.address());
        let connections: Vec<_> = (0..24).map(connect).collect();
        let _run = scene.inject(&format!("reset --probability 0.5 --seed {seed}"));
        let was_reset = |connection: &Connection| connection.query("select 1") == RESET;
        connections.iter().map(was_reset).collect()
    });
}

#[test]
fn the_seed_decides_which_attempts_are_refused() {
    let scene = Scene::create();
    assert_follows_the_seed(|seed| {
        let _run = scene.inject(&format!("refuse --probability 0.5 --seed {seed}"));
        failures(&scene, 24)
    });
}
