//! What only a machine of the test's own can do to a run: use a PID again, step the clock, and
//! unload modules.

use std::process::Command;
use std::time::SystemTime;

use pgchaos_tests::*;

/// pgchaos is stopped meanwhile, so the kernel meets the newcomer before pgchaos has looked again.
#[test]
fn a_stranger_that_gets_a_dead_agent_s_pid_is_left_alone() {
    host::require_guest();
    let scene = Scene::create();
    let (doomed, server) = (Agent::start(&scene.cgroup), scene.postgres.address());
    let (pid, victim) = (doomed.pid, scene.connect());
    let mut run = scene.pgchaos.run(&format!(
        "baseline = '1s'\nduration = '10m'\npostgres.port = {}\ntarget.pid = [{pid}, {}]
         [[fault]]\nkind = 'reset'",
        server.port(),
        scene.agent.pid
    ));
    run.wait_for(Event::Attached);
    run.stop();
    drop(doomed);
    std::fs::write("/proc/sys/kernel/ns_last_pid", (pid - 1).to_string()).unwrap();
    let stranger = Agent::start(&scene.cgroup);
    assert_eq!(stranger.pid, pid);
    let spared = stranger.connect(server);
    run.signal(Signal::SIGCONT);

    assert_eq!(victim.read(), RESET);
    run.wait_for(Event::Armed);
    spared.assert_works();
    let ended = run.interrupt();
    assert_eq!(ended.all(Event::Hit).len(), 1);
    let exited = ended.first(Event::AgentExited)["agent"].to_string();
    assert!(exited.contains(&format!("-{pid}")), "{exited}");
}

fn step_the_clock(seconds: i64) {
    host::require_guest();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let then = now.checked_add_signed(seconds).unwrap();
    output_of(Command::new("date").arg(format!("--set=@{then}")));
}

/// A day forward would end a fault that followed the date, and a day back would prolong it.
#[test]
fn a_stepped_clock_moves_no_deadline_and_is_no_pass() {
    const DAY: i64 = 24 * 60 * 60;
    let scene = Scene::create();
    let connection = scene.connect();
    let mut run = scene.run(
        "duration = '10m'\nsettle = '0s'\nend_early = true
         [[fault]]\nkind = 'blackhole'\nwhen = 'request'\ntimes = 1\nhold = '3s'",
    );
    step_the_clock(DAY);
    run.wait_for(Event::Doubt);
    connection.send("select 1");
    run.wait_for(Event::Hit);
    step_the_clock(-DAY);
    assert_eq!(connection.read().unwrap(), [["1"]]);
    let ended = run
        .finish()
        .exits(4)
        .says("the server's clock was stepped by +86");
    let ended = ended.says("this host's clock was stepped by +86");
    let held = seconds_between(&ended.first(Event::Hit), &ended.first(Event::RolledBack));
    assert!((2.9..DAY as f64 / 2.0).contains(&held), "{held}");
}

/// Loaded at the first cut, they would hold up the run's loop, on a slow host past the lease.
#[test]
fn the_modules_that_a_cut_needs_are_loaded_before_it() {
    host::require_guest();
    output_of(Command::new(host::program("modprobe")).args(["-r", "tcp_diag", "inet_diag"]));
    let pgchaos = Pgchaos::create();
    let call = pgchaos.call("inject reset --when request --port 1 -- ls /sys/module");
    assert!(call.finish().stdout().lines().any(|it| it == "tcp_diag"));
}
