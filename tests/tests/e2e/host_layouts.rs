//! Cgroups and servers under the names that systemd, containerd, Nix and namespaces give them.

use std::os::unix::fs::symlink;
use std::process::Command;

use pgchaos_tests::*;
use serde_json::Value;

/// With no container engine to ask.
fn call(scene: &Scene, line: &str) -> Invocation {
    let line = format!("{line} --port {} --json", scene.postgres.port);
    let call = scene.pgchaos.call(&line);
    call.env("PATH", scene.pgchaos.folder())
}

fn only_row(ps: Invocation) -> Value {
    let rows: [Value; 1] = serde_json::from_str(&ps.finish().exits(0).stdout()).unwrap();
    rows[0].clone()
}

#[test]
fn an_escaped_unit_and_a_container_between_colons_are_found() {
    let scene = Scene::create();
    // systemd escapes every name that starts with `cgroup.`, as it does `memory.service`.
    let unit = format!("cgroup.{}", host::unique_name());
    let id = format!("{:012x}{}", std::process::id(), "c0de".repeat(13));
    let of_container = format!("kubepods-pod1.slice:cri-containerd:{id}");
    for (cgroup, flag, given, shown) in [
        (
            format!("_{unit}.service"),
            "unit",
            &unit,
            &*format!("{unit}.service"),
        ),
        (of_container, "container", &id, &id[..12]),
    ] {
        let cgroup = scene.cgroup.child(&cgroup);
        let agent = Agent::start(&cgroup);
        let connection = agent.connect(scene.postgres.address());
        assert_eq!(only_row(call(&scene, "ps"))[flag], shown);
        let inject = call(&scene, &format!("inject reset --{flag} {given}"));
        let _run = inject.start().armed();
        assert_eq!(connection.read(), RESET);
    }
}

#[test]
fn a_server_that_nix_has_wrapped_is_local() {
    let (folder, system) = (Pgchaos::create(), Postgres::system_binaries());
    symlink(system.join("postgres"), folder.path(".postgres-wrapped")).unwrap();
    symlink(system.join("initdb"), folder.path("initdb")).unwrap();
    let wrapped = folder.path(".postgres-wrapped");
    folder.write(
        "script",
        &format!("#!/bin/sh\nexec {} \"$@\"", wrapped.display()),
    );
    // `install` writes it, since another thread's fork could hold our file open: ETXTBSY.
    let mut install = Command::new("install");
    output_of(
        install
            .args(["script", "postgres"])
            .current_dir(folder.folder()),
    );
    let scene = Scene::around(Postgres::start_with(&PostgresOptions {
        binaries: Some(folder.folder().into()),
        ..Default::default()
    }));
    let connection = scene.connect();
    let name = std::fs::read_to_string(format!("/proc/{}/comm", connection.backend));
    assert_eq!(name.unwrap(), ".postgres-wrapp\n");
    assert_eq!(only_row(call(&scene, "ps"))["backend"], connection.backend);
}

#[test]
fn in_a_cgroup_namespace_targets_keep_their_names_and_commands_stay_inside() {
    let scene = Scene::create();
    let outer = Cgroup::create();
    let [_sibling, root] = ["a", "b"].map(|name| outer.child(name));
    let confined = |line: &str| {
        let mut call = scene.pgchaos.call(line);
        call.command.in_cgroup_namespace(&root);
        call
    };
    let (port, connection) = (scene.postgres.port, scene.connect());
    let row = only_row(confined(&format!("ps --port {port} --json")));
    assert_eq!(row["cgroup"], format!("/{}", scene.cgroup.name()));

    let pid = scene.agent.pid;
    let run = confined(&format!("inject reset --port {port} --pid {pid} --json"));
    let run = run.start().armed();
    assert_eq!(connection.read(), RESET);
    run.interrupt();

    let line = format!("inject refuse --port {port} -- grep ^0:: /proc/self/cgroup");
    let own = confined(&line).finish().stdout();
    assert!(own.starts_with("0::/pgchaos-"), "{own}");
    let mut entries = std::fs::read_dir(root.path()).unwrap();
    assert!(!entries.any(|entry| entry.unwrap().path().is_dir()));
}
