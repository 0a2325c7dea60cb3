//! `freeze`, and `kill` with SIGSTOP: who stands still, and that nobody stays so.

use std::fs;

use pgchaos_tests::*;

use crate::echo::{Echo, inject};

/// Each of the three ways in which a process is halted.
fn halts(cgroup: &Cgroup, echo: &Echo) -> [String; 3] {
    let pid = echo.pid();
    [
        format!("freeze --cgroup {cgroup}"),
        format!("freeze --pid {pid}"),
        format!("kill --signal STOP --pid {pid}"),
    ]
}

#[track_caller]
fn assert_as_found(cgroup: &Cgroup, echo: &Echo) {
    echo.assert_runs();
    let has_children = || {
        fs::read_dir(cgroup.path())
            .unwrap()
            .any(|it| it.unwrap().path().is_dir())
    };
    eventually("the enclosure is gone", || !has_children());
    let members = fs::read_to_string(cgroup.path().join("cgroup.procs")).unwrap();
    assert!(members.lines().any(|pid| pid == echo.pid().to_string()));
}

#[test]
fn a_pid_is_frozen_and_its_neighbour_is_not() {
    let scene = Scene::create();
    let (connection, neighbour) = (scene.connect(), Echo::start(&scene.cgroup));
    let victim = Echo::start(&scene.cgroup);
    let aim = format!("--pid {},{}", victim.pid(), scene.agent.pid);
    let run = scene.inject_at(&aim, "freeze");
    victim.assert_stands_still();
    neighbour.assert_runs();
    Echo::start(&scene.cgroup).assert_runs();
    run.interrupt().exits(0);
    assert_as_found(&scene.cgroup, &victim);
    connection.assert_works();
}

#[test]
fn nothing_stays_halted_when_pgchaos_is_killed_or_stopped() {
    let mut cases = Vec::new();
    for signal in [Signal::SIGKILL, Signal::SIGSTOP] {
        for way in 0..3 {
            let (cgroup, pgchaos) = (Cgroup::create(), Pgchaos::create());
            let echo = Echo::start(&cgroup);
            let run = inject(&pgchaos, &halts(&cgroup, &echo)[way]);
            cases.push((run, signal, echo, cgroup, pgchaos));
        }
    }
    for (run, signal, echo, ..) in &mut cases {
        echo.assert_stands_still();
        run.signal(*signal);
    }
    for (mut run, signal, echo, cgroup, _pgchaos) in cases {
        assert_as_found(&cgroup, &echo);
        if signal == Signal::SIGSTOP {
            run.signal(Signal::SIGCONT);
            run.finish().exits(4).says("stood still");
            echo.assert_runs();
        }
    }
}

#[test]
fn overlapping_runs_hold_until_the_last_ends_in_either_order() {
    let cgroup = Cgroup::create();
    let (echo, pgchaos) = (Echo::start(&cgroup), [Pgchaos::create(), Pgchaos::create()]);
    for halt in halts(&cgroup, &echo) {
        for first in [0, 1] {
            let mut runs = Vec::from(pgchaos.each_ref().map(|it| inject(it, &halt)));
            runs.remove(first).interrupt().exits(0);
            echo.assert_stands_still();
            runs.remove(0).interrupt().exits(0);
            assert_as_found(&cgroup, &echo);
        }
    }
}

#[test]
fn a_cgroup_that_another_process_keeps_locked_is_frozen_late_and_thawed() {
    let (cgroup, pgchaos) = (Cgroup::create(), Pgchaos::create());
    let echo = Echo::start(&cgroup);
    let lock = fs::File::open(cgroup.path()).unwrap();
    lock.lock().unwrap();
    let run = inject(&pgchaos, &format!("freeze --cgroup {cgroup}"));
    echo.assert_stands_still();
    let ended = run.interrupt().exits(4);
    let doubts = ended.stdout();
    assert!(doubts.contains("locked or busy") && !doubts.contains("lease"));
    assert_as_found(&cgroup, &echo);
}

#[test]
fn what_was_halted_before_stays_so() {
    let (cgroup, pgchaos) = (Cgroup::create(), Pgchaos::create());
    let mut echo = Echo::start(&cgroup);
    let [whole, _, stop] = halts(&cgroup, &echo);
    let switch = cgroup.path().join("cgroup.freeze");
    fs::write(&switch, "1").unwrap();
    inject(&pgchaos, &whole).interrupt().exits(0);
    assert_eq!(fs::read_to_string(&switch).unwrap(), "1\n");
    fs::write(&switch, "0").unwrap();

    echo.process.signal(Signal::SIGSTOP);
    echo.assert_stands_still();
    inject(&pgchaos, &stop).interrupt().exits(0);
    echo.assert_stands_still();
}

#[test]
fn a_newcomer_is_frozen_too() {
    let (cgroup, pgchaos, name) = (Cgroup::create(), Pgchaos::create(), host::unique_name());
    let program = pgchaos.path(&name);
    std::os::unix::fs::symlink(host::program("cat"), &program).unwrap();
    let _first = Echo::from_command(std::process::Command::new(&program).in_cgroup(&cgroup));
    let mut run = inject(&pgchaos, &format!("freeze --process {name}"));
    let mut command = std::process::Command::new(&program);
    command
        .stdin(std::process::Stdio::piped())
        .in_cgroup(&cgroup);
    let second = Process::spawn(&mut command, Signal::SIGKILL);
    assert_eq!(run.wait_for_many(Event::Hit, 2)[1]["pids"][0], second.pid());
    let home = fs::read_to_string(format!("/proc/{}/cgroup", second.pid())).unwrap();
    let events = Cgroup::mount()
        .join(home.rsplit_once("0::/").unwrap().1.trim())
        .join("cgroup.events");
    eventually("it is frozen", || {
        fs::read_to_string(&events).unwrap().contains("frozen 1")
    });
}

#[test]
fn an_idle_agent_is_well_once_thawed_and_a_frozen_swarm_aborts() {
    let scene = Scene::create();
    let _idle = scene.connect();
    let freeze =
        "expect.recover_within = '1s'\nexpect.hung_after = '100ms'\n[[fault]]\nkind = 'freeze'";
    let ended = scene
        .run(&format!("duration = '1200ms'\n{freeze}"))
        .finish()
        .exits(0);
    let states: Vec<_> = ended
        .all(Event::AgentHealth)
        .iter()
        .map(|it| it["state"].clone())
        .collect();
    assert_eq!(states, ["unhealthy", "healthy"]);

    let abort = "abort = { condition = 'healthy_agents < 50%', window = '200ms' }";
    scene
        .run(&format!("duration = '1m'\n{abort}\n{freeze}"))
        .finish()
        .exits(3);
    scene.connect().assert_works();
}

#[test]
fn an_agent_whose_cgroup_another_has_frozen_is_restarted_after_the_thaw() {
    let pgchaos = Pgchaos::create();
    let target = "target = { command = ['sleep', '600'], restart = true }\npostgres.port = 1";
    let experiment = format!("duration = '1m'\n{target}\n[[fault]]\nkind = 'reset'");
    let mut run = pgchaos.run(&experiment).armed();
    let id = run.wait_for(Event::Started)["run"]
        .as_str()
        .unwrap()
        .to_owned();
    let agents = Cgroup::mount().join(format!("pgchaos-{id}/agents"));
    fs::write(agents.join("cgroup.freeze"), "1").unwrap();
    fs::write(agents.join("cgroup.kill"), "1").unwrap();
    run.wait_for(Event::AgentExited);
    // Longer than the lease, which lapses if the run is stuck in starting the agent.
    let has_lapsed = run.tells_within(Event::Doubt, std::time::Duration::from_secs(3));
    fs::write(agents.join("cgroup.freeze"), "0").unwrap();
    run.wait_for_many(Event::AgentJoined, 2);
    assert!(!has_lapsed && run.interrupt().all(Event::Doubt).is_empty());
}
