//! What is refused before anything is touched, and what a dry run shows.

use pgchaos_tests::*;

use crate::echo::Echo;

#[test]
fn keys_that_make_no_sense_are_refused_with_the_cause() {
    let pgchaos = Pgchaos::create();
    for (fault, cause) in [
        ("kill --signal KIL", "a signal's name"),
        ("kill --signal 0", "from 1 to"),
        ("kill --hold 1s", "nothing to `--hold`"),
        (
            "kill --connections new",
            "does not choose among connections",
        ),
        ("kill --listener 22", "--allow-ssh-port"),
        ("kill --listener 8080 --when idle", "not a `--listener`"),
        ("kill --service 6379", "use `--listener`"),
        ("freeze --every 1s", "would not lift"),
        ("freeze --signal STOP", "goes with kill"),
        ("throttle", "`--cpu` is missing"),
        ("throttle --cpu 10", "\"10%\""),
        ("throttle --cpu 10% --when idle", "takes no trigger"),
        ("memory --limit 64", "64MiB"),
        ("terminate", "--dsn"),
        ("exhaust", "--dsn"),
        ("restart", "give the fault a `--run`"),
        ("restart --run true --hold 1s", "use the kind command"),
        ("command --undo true", "`--run` is missing"),
        ("command --run true --hold 1s", "add `--undo`"),
        ("command --run true --undo no-such-program", "not on PATH"),
    ] {
        let call = pgchaos.call(&format!("inject {fault} --dry-run -- true"));
        call.finish().exits(2).says(cause);
    }
    pgchaos
        .call("inject kill --dry-run")
        .finish()
        .exits(2)
        .says("no target");
}

#[test]
fn a_limit_is_refused_exactly_where_doctor_misses_its_controller() {
    let (cgroup, pgchaos) = (Cgroup::create(), Pgchaos::create());
    let controllers = std::fs::read_to_string(Cgroup::mount().join("cgroup.controllers")).unwrap();
    let doctor = pgchaos.call("doctor").finish().stdout();
    for (controller, kind, flag) in [
        ("cpu", "throttle", "--cpu 5%"),
        ("memory", "memory", "--limit 1GB"),
    ] {
        let is_missing = !controllers.split_whitespace().any(|it| it == controller);
        assert_eq!(doctor.contains(&format!("`{kind}`")), is_missing);
        let call = pgchaos.call(&format!("inject {kind} {flag} --cgroup {cgroup} --dry-run"));
        match is_missing {
            true => call
                .finish()
                .exits(2)
                .says(&format!("needs the {controller} controller")),
            false => call.finish().exits(0),
        };
    }
}

#[test]
fn a_dry_run_describes_the_fault_and_touches_nothing() {
    let (cgroup, pgchaos) = (Cgroup::create(), Pgchaos::create());
    let echo = Echo::start(&cgroup);
    let call = pgchaos.call(&format!(
        "inject kill --signal 15 --pid {} --dry-run",
        echo.pid()
    ));
    call.finish()
        .exits(0)
        .says("kill with SIGTERM")
        .says("would hit cat");
    echo.assert_runs();
    let call =
        pgchaos.call("inject command --run 'true --password hunter2' --undo true --dry-run --json");
    let ended = call.finish().exits(0).says("undone by `true`");
    assert!(!(ended.stdout() + &ended.stderr()).contains("hunter2"));
}
