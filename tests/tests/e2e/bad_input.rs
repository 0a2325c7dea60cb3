//! A mistake gets its place, its cause and a way out, exit status 2, and touches nothing.

use pgchaos_tests::*;

const VALID: &str = "name = 'test'
duration = '1s'
[target]
command = ['touch', 'touched']
[[fault]]
kind = 'reset'
";

/// Both `check` and `run` refuse the file with these words.
#[track_caller]
fn assert_refused(name: &str, text: &str, words: &[&str]) {
    let pgchaos = Pgchaos::create();
    pgchaos.write(name, text);
    for command in ["check", "run"] {
        let ended = pgchaos.call(&format!("{command} {name}")).finish().exits(2);
        words.iter().fold(ended, |ended, words| ended.says(words));
    }
    assert_eq!(pgchaos.files_in(""), [pgchaos.path(name)]);
}

#[test]
fn an_unknown_key() {
    let text = format!("{VALID}evrey = '1s'");
    assert_refused("bad.toml", &text, &["bad.toml:7:1", "evrey", "every"]);
}

#[test]
fn an_unknown_kind() {
    let text = VALID.replace("reset", "blakhole");
    assert_refused("bad.toml", &text, &["bad.toml:6:8", "blackhole"]);
}

#[test]
fn a_duration_without_a_unit() {
    let text = VALID.replace("'1s'", "30");
    assert_refused("bad.toml", &text, &["bad.toml:2:12", "30s"]);
}

#[test]
fn a_probability_over_one() {
    let text = format!("{VALID}probability = 1.5");
    assert_refused("bad.toml", &text, &["bad.toml:7:15"]);
}

#[test]
fn broken_toml() {
    assert_refused("bad.toml", &VALID.replace("'1s'", "'1s"), &["bad.toml:2:"]);
}

#[test]
fn a_yaml_file() {
    let text = "name: test\nduration: 30s\nfaults:\n  - kind: reset\n";
    assert_refused("bad.yaml", text, &["YAML", "TOML"]);
}

#[test]
fn a_file_that_is_not_there() {
    Pgchaos::create()
        .call("run absent.toml")
        .finish()
        .exits(2)
        .says("absent.toml");
}

#[test]
fn no_target() {
    let pgchaos = Pgchaos::create();
    pgchaos.write(
        "aimless.toml",
        "name = 'a'\nduration = '1s'\n[[fault]]\nkind = 'reset'",
    );
    for line in ["run aimless.toml", "inject reset"] {
        pgchaos
            .call(line)
            .finish()
            .exits(2)
            .says("target")
            .says("--pid");
    }
}

#[test]
fn a_target_that_is_not_there() {
    let pgchaos = Pgchaos::create();
    let (name, port) = (host::unique_name(), Postgres::free_port());
    // One over the kernel's highest PID.
    let targets = [
        ("pid", "4194305"),
        ("cgroup", &name),
        ("process", &name),
        ("unit", &name),
    ];
    for (flag, value) in targets {
        let line = format!("inject reset --for 1s --port {port} --{flag} {value}");
        pgchaos.call(&line).finish().exits(2).says(value);
    }
}

#[test]
fn without_root_the_cure_is_named() {
    let cgroup = Cgroup::create();
    let line = format!("inject reset --for 1s --cgroup {cgroup}");
    let ended = Pgchaos::create().call_unprivileged(&line).finish();
    let ended = ended.exits(5).says("root").says("sudo");
    assert!(!ended.stderr().contains("verifier"));
}

#[test]
fn without_cgroup_v2_the_cure_is_named() {
    let (pgchaos, cgroup) = (Pgchaos::create(), Cgroup::create());
    let agent = Agent::start(&cgroup);
    let mut call = pgchaos.call(&format!("inject reset --for 1s --pid {}", agent.pid));
    call.command.without_cgroup_v2();
    call.finish().exits(5).says("cgroup v2").says("mount");
}

#[test]
fn a_file_reads_as_its_writer_meant() {
    let scene = Scene::create();
    let connection = scene.connect();
    let text = format!(
        "\u{feff}name = 'lenient'\r\nduration = '90 s'\r\n[target]\r\npid = {}\r\n\
         [[fault]]\r\nkind = 'Reset'\r\nfor = '1m30s'\r\n",
        scene.agent.pid
    );
    scene.pgchaos.write("lenient.toml", &text);
    let line = format!("run lenient.toml --port {} --json", scene.postgres.port);
    let mut run = scene.pgchaos.call(&line).start();
    let plan = &run.wait_for(Event::Started)["plan"];
    assert_eq!(plan["duration"], "1m 30s");
    assert_eq!(plan["faults"][0]["for"], "1m 30s");
    assert_eq!(connection.read(), RESET);
}
