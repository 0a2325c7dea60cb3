//! A systemd unit as the target.

use std::process::Command;

use pgchaos_tests::*;

fn systemctl(arguments: &[&str]) {
    output_of(Command::new("systemctl").args(arguments));
}

/// A transient service, stopped on drop.
struct Unit {
    name: String,
}

impl Unit {
    fn new() -> Self {
        host::require_guest();
        Self {
            name: host::unique_name(),
        }
    }

    fn start(&self) -> Agent {
        let mut command = Command::new("systemd-run");
        command.args(["--quiet", "--pipe", "--collect", "--unit", &self.name]);
        Agent::from_command(command.arg(host::built("test-agent")))
    }
}

impl Drop for Unit {
    fn drop(&mut self) {
        let _ = Command::new("systemctl")
            .args(["stop", &self.name])
            .output();
    }
}

#[test]
fn a_unit_is_shown_and_reset() {
    let unit = Unit::new();
    let scene = Scene::create();
    let agent = unit.start();
    let connection = agent.fork().connect(scene.postgres.address());
    let ps = scene
        .pgchaos
        .call(&format!("ps --json --port {}", scene.postgres.port));
    let rows: serde_json::Value = serde_json::from_str(&ps.finish().stdout()).unwrap();
    assert_eq!(rows[0]["unit"], format!("{}.service", unit.name));

    let spared = scene.connect();
    let _run = scene.inject_at(&format!("--unit {}", unit.name), "reset");
    assert_eq!(connection.read(), RESET);
    scene.postgres.wait_for_end_of(&connection);
    spared.assert_works();
}

/// systemd removes a stopped unit's cgroup, and with it the programs attached there.
#[test]
fn a_unit_is_followed_through_a_restart() {
    let unit = Unit::new();
    let scene = Scene::create();
    let first = unit.start();
    let mut run = scene.inject_at(&format!("--unit {}.service", unit.name), "refuse --for 10m");
    let footprint = Footprint::of(&mut run, &scene.pgchaos);
    assert_eq!(first.visit(scene.postgres.address()), REFUSED);

    systemctl(&["stop", &unit.name]);
    run.wait_for(Event::AgentExited);
    let second = unit.start();
    run.wait_for_many(Event::AgentJoined, 2);
    assert_eq!(second.visit(scene.postgres.address()), REFUSED);

    run.interrupt().first(Event::RolledBack);
    footprint.assert_gone();
    second.connect(scene.postgres.address()).assert_works();
}
