//! A call that fails is no answer: not that a process is gone, nor that a container is.

use std::process::Command;

use nix::libc;
use pgchaos_tests::*;

/// Leaves a running process no room for another descriptor.
fn use_up_descriptors(pid: u32) {
    let (pid, resource) = (pid.cast_signed(), libc::RLIMIT_NOFILE);
    let none = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 1024,
    };
    // SAFETY: the call only reads the limit.
    let failed = unsafe { libc::prlimit(pid, resource, &none, std::ptr::null_mut()) };
    assert_eq!(failed, 0);
}

#[test]
fn out_of_descriptors_it_says_so_and_the_guardian_resumes_the_process() {
    let scene = Scene::create();
    let connection = scene.connect();
    let aim = format!("--pid {}", scene.agent.pid);
    let mut run = scene.inject_at(&aim, "kill --signal STOP");
    run.wait_for(Event::Hit);
    use_up_descriptors(run.pid());
    run.interrupt().exits(5).says("Too many open files");
    none_left("guardians", || scene.pgchaos.processes());
    let agent = procfs::process::Process::new(scene.agent.pid.cast_signed()).unwrap();
    assert_ne!(agent.stat().unwrap().state, 'T');
    connection.assert_works();
}

#[test]
fn out_of_descriptors_it_takes_no_other_run_for_dead() {
    let scene = Scene::create();
    let [mut starved, staying] = [(); 2].map(|()| scene.inject("kill --signal STOP"));
    starved.wait_for(Event::Hit);
    use_up_descriptors(starved.pid());
    starved.interrupt();
    let agent = procfs::process::Process::new(scene.agent.pid.cast_signed()).unwrap();
    let state = || agent.stat().unwrap().state;
    eventually("its journal is undone", || {
        scene
            .pgchaos
            .path("runtime/runs")
            .read_dir()
            .unwrap()
            .count()
            == 1
    });
    assert_eq!(state(), 'T');
    staying.interrupt().exits(0);
    assert_ne!(state(), 'T');
}

#[test]
fn an_engine_that_fails_has_not_said_that_the_container_is_missing() {
    let pgchaos = Pgchaos::create();
    let missing = "neither Docker nor Podman has a running container";
    for (name, script, words) in [
        (
            "db",
            "echo 'the daemon is down' >&2; exit 1",
            "the daemon is down",
        ),
        (
            "d*",
            "echo 'the daemon is down' >&2; exit 1",
            "`docker ps` failed",
        ),
        ("db", "exit 1", "cannot tell whether the container"),
        (
            "db",
            "echo nonsense",
            "cannot read what `docker inspect` printed",
        ),
        (
            "db",
            "echo []; echo 'Error: No such container: db' >&2; exit 1",
            missing,
        ),
        ("d*", "echo web", missing),
    ] {
        // `install` writes it, since another thread's fork could hold our file open: ETXTBSY.
        pgchaos.write("script", &format!("#!/bin/sh\n{script}\n"));
        let mut install = Command::new("install");
        output_of(
            install
                .args(["script", "docker"])
                .current_dir(pgchaos.folder()),
        );
        let call = pgchaos.call(&format!("inject reset --dry-run --container '{name}'"));
        let ended = call.env("PATH", pgchaos.folder()).finish();
        let said = ended.exits(2).says(words).stderr();
        assert_eq!(said.contains(missing), words == missing, "{said}");
    }
}
