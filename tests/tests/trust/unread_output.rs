//! A reader of pgchaos's output that pauses, as a pager does.

use std::io::{PipeReader, Read, Write};

use nix::fcntl::{FcntlArg, fcntl};
use pgchaos_tests::*;
use serde_json::Value;

/// Returns once the run has written its report, with both streams on a pipe that is full.
fn run_unread(scene: &Scene) -> (Process, PipeReader) {
    let (reader, mut writer) = std::io::pipe().unwrap();
    let room = fcntl(&writer, FcntlArg::F_GETPIPE_SZ).unwrap();
    writer.write_all(&vec![b'\n'; room as usize]).unwrap();
    let _connection = scene.connect();
    let (cgroup, dsn) = (&scene.cgroup, scene.postgres.dsn());
    let line = format!("run test.toml --cgroup {cgroup} --dsn {dsn} --json --out out");
    let experiment = "name = 'test'\nduration = '100ms'\nsettle = '0s'\n[[fault]]\nkind = 'reset'";
    scene.pgchaos.write("test.toml", experiment);
    let mut command = scene.pgchaos.call(&line).command;
    command.stdout(writer.try_clone().unwrap()).stderr(writer);
    let process = Process::spawn(&mut command, Signal::SIGKILL);
    eventually("the run has ended", || {
        let history = std::fs::read_to_string(scene.pgchaos.path("out/history.jsonl"));
        history.is_ok_and(|text| text.contains(r#""event":"finished""#) && text.ends_with('\n'))
    });
    (process, reader)
}

fn exit_in_history(scene: &Scene) -> Option<i32> {
    let exit = scene.pgchaos.history().pop()?["exit"].as_i64();
    exit?.try_into().ok()
}

#[test]
fn the_run_ends_meanwhile_and_the_reader_then_gets_everything() {
    let scene = Scene::create();
    let (mut pgchaos, mut reader) = run_unread(&scene);
    scene.connect().assert_works();
    assert!(!pgchaos.has_ended());
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    let streamed = text.lines().filter(|line| line.starts_with('{'));
    let streamed = streamed.map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(Vec::from_iter(streamed), scene.pgchaos.history());
    assert!(text.contains("rolled back: no fault is active"), "{text}");
    assert_eq!(pgchaos.wait().code(), exit_in_history(&scene));
}

#[test]
fn sigterm_ends_the_wait_for_it() {
    let scene = Scene::create();
    let (mut pgchaos, _reader) = run_unread(&scene);
    pgchaos.signal(Signal::SIGTERM);
    assert_eq!(pgchaos.wait().code(), exit_in_history(&scene));
}
