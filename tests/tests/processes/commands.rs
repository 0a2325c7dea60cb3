//! `command`: `run`, and `undo` exactly once for each.

use pgchaos_tests::*;

use crate::echo::{Echo, inject};

const FAULT: &str = "command --run 'sh -c \"echo run >> log\"' --undo 'sh -c \"echo undo >> log\"'";

#[test]
fn undo_runs_once_however_pgchaos_ends() {
    for signal in [Signal::SIGINT, Signal::SIGKILL, Signal::SIGSTOP] {
        let pgchaos = Pgchaos::create();
        let mut run = inject(&pgchaos, FAULT);
        assert_eq!(pgchaos.read("log"), "run\n");
        run.signal(signal);
        eventually("it is undone", || pgchaos.read("log") != "run\n");
        run.signal(Signal::SIGCONT);
        run.finish();
        eventually("the journal is gone", || {
            pgchaos.files_in("runtime/runs").is_empty()
        });
        assert_eq!(pgchaos.read("log"), "run\nundo\n", "{signal}");
    }
}

#[test]
fn each_pulse_is_undone_and_times_counts_them() {
    let pgchaos = Pgchaos::create();
    let run = inject(
        &pgchaos,
        &format!("{FAULT} --every 600ms --hold 500ms --times 2"),
    );
    eventually("both are undone", || {
        pgchaos.read("log") == "run\nundo\n".repeat(2)
    });
    std::thread::sleep(A_WHILE);
    run.interrupt().exits(0).says("fired 2 times");
    assert_eq!(pgchaos.read("log"), "run\nundo\n".repeat(2));
}

#[test]
fn a_run_that_goes_on_is_ended_and_a_slow_undo_keeps_nobody_frozen() {
    let (cgroup, pgchaos) = (Cgroup::create(), Pgchaos::create());
    let echo = Echo::start(&cgroup);
    let mut run = pgchaos
        .run(&format!(
            "duration = '10m'\ntarget.cgroup = '{cgroup}'
         [[fault]]\nkind = 'freeze'
         [[fault]]\nkind = 'command'\nrun = ['sh', '-c', 'sleep 600 & echo $! > pid']
         undo = ['sh', '-c', 'until [ -e go ]; do sleep 0.02; done; touch undone']"
        ))
        .armed();
    let stat = format!("/proc/{}/stat", pgchaos.read("pid").trim());
    let runs = || std::fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") Z"));
    assert!(runs());
    run.signal(Signal::SIGKILL);
    echo.assert_runs();
    eventually("what it left is ended", || !runs());
    pgchaos.write("go", "");
    eventually("it is undone", || pgchaos.path("undone").exists());
}

#[test]
fn a_failed_run_is_inconclusive_and_a_failed_undo_is_an_error() {
    let pgchaos = Pgchaos::create();
    let ended = |flags: &str| inject(&pgchaos, &format!("command {flags}")).interrupt();
    ended("--run 'ls /no-such-folder' --undo 'touch undone'")
        .exits(4)
        .says("no-such-folder");
    assert!(pgchaos.path("undone").exists());
    ended("--run true --undo false")
        .exits(5)
        .says("the rollback is incomplete");
}
