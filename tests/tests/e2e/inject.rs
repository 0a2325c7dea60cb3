//! `inject`, as a wrapper around a command and by itself.

use std::os::unix::fs::MetadataExt;

use pgchaos_tests::*;

/// `script` gets `$PSQL`, which connects to the server.
fn around(scene: &Scene, fault: &str, script: &str) -> Invocation {
    let psql = Postgres::system_binaries().join("psql");
    let psql = format!("{} -X {}", psql.display(), scene.postgres.dsn());
    let (port, script) = (scene.postgres.port, shlex::try_quote(script).unwrap());
    let line = format!("inject {fault} --port {port} -- sh -c {script}");
    scene.pgchaos.call(&line).env("PSQL", psql)
}

#[test]
fn the_command_keeps_its_stdin_stdout_and_environment() {
    let scene = Scene::create();
    let script = "cat; echo $GREETING; $PSQL -c '' || echo refused";
    let call = around(&scene, "refuse", script).env("GREETING", "hello");
    let ended = call.stdin("typed\n").finish().exits(0);
    assert_eq!(ended.stdout(), "typed\nhello\nrefused");
    ended.says("connection refused");
}

#[test]
fn the_loop_hurries_for_a_trigger_and_the_command_does_not() {
    let scene = Scene::create();
    let script = "until chrt -p $PPID | grep -q SCHED_FIFO; do sleep 0.01; done; chrt -p $$";
    let ended = around(&scene, "reset --when after-commit", script).finish();
    assert!(ended.stdout().contains("SCHED_OTHER"), "{}", ended.stdout());
}

#[test]
fn the_command_s_failure_is_the_exit_status() {
    let scene = Scene::create();
    around(&scene, "refuse", "$PSQL -c ''; exit 17")
        .finish()
        .exits(17);
    around(&scene, "refuse", "exit 18").finish().exits(18);
    around(&scene, "refuse", "kill -TERM $$")
        .finish()
        .exits(128 + 15);
}

#[test]
fn success_without_a_firing_is_inconclusive() {
    let scene = Scene::create();
    around(&scene, "refuse", "true")
        .finish()
        .exits(4)
        .says("fired");
}

#[test]
fn a_reset_lands_on_the_command_later_and_on_nobody_else() {
    let scene = Scene::create();
    let bystander = scene.connect();
    let call = around(
        &scene,
        "reset --every 300ms --out out",
        "$PSQL -c 'select pg_sleep(30)'",
    );
    call.finish().exits(2);
    let history = scene.pgchaos.history();
    assert!(history.iter().any(|event| Event::Hit.is(event)));
    bystander.assert_works();
    let page = scene.pgchaos.read("out/report.html");
    assert!(page.contains(">Injected<"));
    assert!(!page.contains("href=\"#checks") && !page.contains("href=\"#finding"));
    scene.pgchaos.call("report out").finish();
    assert_eq!(scene.pgchaos.read("out/report.html"), page);
}

#[test]
fn json_is_refused_where_the_command_owns_stdout() {
    let scene = Scene::create();
    around(&scene, "refuse --json", "touch ran")
        .finish()
        .exits(2)
        .says("--out");
    assert!(!scene.pgchaos.path("ran").exists());
}

#[test]
fn a_command_that_does_not_exist_is_bad_input() {
    let line = format!(
        "inject refuse --port {} -- no-such-program",
        Postgres::free_port()
    );
    Pgchaos::create()
        .call(&line)
        .finish()
        .exits(2)
        .says("no-such-program");
}

#[test]
fn without_a_command_the_exit_status_tells_whether_it_fired() {
    let scene = Scene::create();
    scene.inject("reset --for 200ms").finish().exits(4);
    let _connection = scene.connect();
    scene.inject("reset --for 200ms").finish().exits(0);
}

#[test]
fn a_pipe_gets_plain_lines_on_stderr_and_nothing_on_stdout() {
    let scene = Scene::create();
    let _connection = scene.connect();
    let (cgroup, port) = (&scene.cgroup, scene.postgres.port);
    let line = format!("inject reset --for 200ms --cgroup {cgroup} --port {port}");
    let ended = scene.pgchaos.call(&line).finish().exits(0).says("reset");
    assert_eq!(ended.stdout(), "");
    assert!(!ended.stderr().contains(['\x1b', '\r']));
}

#[test]
fn under_sudo_the_command_and_the_files_are_the_user_s() {
    let scene = Scene::create();
    let user = host::unprivileged_user();
    std::os::unix::fs::chown(scene.pgchaos.folder(), Some(user.uid.as_raw()), None).unwrap();
    let call = around(
        &scene,
        "refuse --out made/out",
        "id -u; id -G; ! $PSQL -c ''",
    );
    let ended = call.under_sudo().finish().exits(0);
    assert_eq!(ended.stdout(), format!("{}\n{}", user.uid, user.gid));

    let mut written = scene.pgchaos.files_in("made");
    assert!(!written.is_empty());
    written.extend(["made", "made/out"].map(|name| scene.pgchaos.path(name)));
    for path in written {
        assert_eq!(
            path.metadata().unwrap().uid(),
            user.uid.as_raw(),
            "{path:?}"
        );
    }
}
