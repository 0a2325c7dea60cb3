//! However a run ends, traffic flows and nothing of pgchaos's is left.

use std::time::Duration;

use nix::sys::signal::kill;
use nix::unistd::Pid;
use pgchaos_tests::*;

const ROLLBACK: &str = "rollback.command = ['sh', '-c', 'echo ran >> rolled-back']";
const ABORT_WHEN_SICK: &str = "abort = { condition = 'healthy_agents < 50%', window = '2s' }
                            health.command = ['test', '!', '-e', 'sick']";

/// One run with a disposable server and started agents, which have children of their own.
fn start_swarm(pgchaos: &Pgchaos, settings: &str) -> (Run, Footprint) {
    let agent = host::built("test-agent");
    let mut run = pgchaos.run(&format!(
        "{settings}
         {ROLLBACK}
         target.command = ['sh', '-c', 'setsid sleep 600 & exec \"$0\" work', {agent:?}]
         target.count = 2
         [[fault]]
         kind = 'reset'
         every = '300ms'"
    ));
    run.wait_for(Event::ServerStarted);
    run.wait_for(Event::Hit);
    let footprint = Footprint::of(&mut run, pgchaos);
    assert!(footprint.cgroup.exists());
    (run, footprint)
}

/// Ends both a run that started everything and a run that blackholes a connection of the test's.
fn assert_clean_after(settings: &str, code: Option<i32>, end: impl Fn(&mut Run, &Pgchaos)) {
    let finish = |mut run: Run, footprint: Footprint, pgchaos: &Pgchaos| {
        end(&mut run, pgchaos);
        assert_eq!(run.finish().status.code(), code);
        footprint.assert_gone();
        assert_eq!(pgchaos.read("rolled-back"), "ran\n");
    };

    let pgchaos = Pgchaos::create();
    let (mut run, footprint) = start_swarm(&pgchaos, settings);
    let server = format!("/proc/{}/cwd", run.wait_for(Event::ServerStarted)["pid"]);
    let data = std::fs::read_link(server).unwrap();
    finish(run, footprint, &pgchaos);
    assert!(!data.exists(), "{} is left", data.display());

    let scene = Scene::create();
    let connection = scene.connect();
    let mut run = scene.run(&format!(
        "{settings}\n{ROLLBACK}\n[[fault]]\nkind = 'blackhole'"
    ));
    let footprint = Footprint::of(&mut run, &scene.pgchaos);
    connection.send("select 1");
    run.wait_for(Event::Hit);
    finish(run, footprint, &scene.pgchaos);
    assert_eq!(connection.read().unwrap(), [["1"]]);
    scene.connect().assert_works();
}

#[test]
fn after_a_normal_end() {
    assert_clean_after("duration = '3s'", Some(0), |_, _| {});
}

#[test]
fn after_an_abort() {
    let settings = format!("duration = '60s'\nsettle = '1s'\n{ABORT_WHEN_SICK}");
    assert_clean_after(&settings, Some(3), |_, pgchaos| pgchaos.write("sick", ""));
}

#[test]
fn after_sigint() {
    assert_clean_after("duration = '60s'", Some(4), |run, _| {
        run.signal(Signal::SIGINT)
    });
}

#[test]
fn after_sigterm() {
    assert_clean_after("duration = '60s'", Some(4), |run, _| {
        run.signal(Signal::SIGTERM)
    });
}

#[test]
fn after_sigkill() {
    assert_clean_after("duration = '60s'", None, |run, _| {
        run.signal(Signal::SIGKILL)
    });
}

#[test]
fn after_the_stop_file_appears() {
    assert_clean_after("duration = '60s'", Some(3), |_, pgchaos| {
        pgchaos.create_stop_file()
    });
}

#[test]
fn under_sigstop_the_fault_ends_with_its_lease() {
    const LEASE: Duration = Duration::from_secs(3);
    let scene = Scene::create();
    let connection = scene.connect();
    let mut run = scene.run("duration = '60s'\n[[fault]]\nkind = 'blackhole'");
    let footprint = Footprint::of(&mut run, &scene.pgchaos);
    let attempt = scene
        .agent
        .connect_within(scene.postgres.address(), A_WHILE);
    assert_eq!(attempt.err(), Some(Failure::Silence));

    run.stop();
    std::thread::sleep(LEASE);
    // TCP would hide a fault that ended late by sending again, unless it gives up at once.
    connection.set_user_timeout(Duration::from_millis(1));
    connection.assert_works();

    run.signal(Signal::SIGCONT);
    run.finish().exits(4).says("lease");
    footprint.assert_gone();
}

#[test]
fn a_connection_that_moved_on_after_a_lapse_is_not_cut_late() {
    for kind in ["orphan", "vanish", "reset"] {
        let scene = Scene::create();
        let connection = scene.connect();
        let mut run = scene.inject(&format!("{kind} --when after-statement"));
        run.stop();
        // The first reply is held until the lease lapses.
        connection.assert_works();
        connection.assert_works();
        run.signal(Signal::SIGCONT);
        let ended = run.finish().says("lease");
        assert!(ended.all(Event::Hit).is_empty(), "{kind}");
        connection.assert_works();
    }
}

#[test]
fn under_sigstop_the_guardian_ends_what_was_started() {
    let pgchaos = Pgchaos::create();
    let (mut run, footprint) = start_swarm(&pgchaos, "duration = '60s'");
    run.signal(Signal::SIGSTOP);
    eventually("the agents are gone", || {
        !footprint.cgroup.join("agents").exists()
    });
    run.signal(Signal::SIGCONT);
    run.finish().exits(4);
    footprint.assert_gone();
    assert_eq!(pgchaos.read("rolled-back"), "ran\n");
}

#[test]
fn the_next_start_sweeps_up_after_a_killed_guardian() {
    let scene = Scene::create();
    let (mut run, footprint) = start_swarm(&scene.pgchaos, "duration = '60s'");
    let binary = host::pgchaos_binary().canonicalize().unwrap();
    let mut own = footprint.survivors();
    own.retain(|process| process.exe().is_ok_and(|exe| exe == binary));
    assert!(own.len() >= 2, "there is no guardian");
    // Stopped first, so that neither reacts to the other's death.
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        for process in &own {
            kill(Pid::from_raw(process.pid), signal).unwrap();
        }
    }
    run.signal(Signal::SIGKILL);
    run.finish();
    assert!(footprint.cgroup.exists());

    scene.inject("reset --for 100ms").finish();
    footprint.assert_gone();
}

#[test]
fn a_rollback_command_that_fails_is_a_failure_of_the_run() {
    let scene = Scene::create();
    let _connection = scene.connect();
    let run = scene.run(
        "duration = '300ms'
         settle = '0s'
         rollback.command = ['false']
         [[fault]]
         kind = 'reset'",
    );
    run.finish().exits(5).says("rollback");
}
