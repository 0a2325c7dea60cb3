//! The abort condition, its window, and the health that it reads.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use pgchaos_tests::*;

const ABORT: &str = "abort = { condition = 'healthy_agents < 50%', window = '2s' }";
const OUTAGE: &str = "[[fault]]\nkind = 'reset'\n[[fault]]\nkind = 'refuse'";

fn start_workers(scene: &Scene, count: usize) -> Vec<Process> {
    let start = |_| Worker::start(&scene.cgroup, scene.postgres.address(), "");
    let workers = (0..count).map(start).collect();
    scene.postgres.wait_for_clients(count);
    workers
}

#[test]
fn it_fires_at_its_window_and_not_before() {
    let scene = Scene::create();
    let _workers = start_workers(&scene, 2);
    let run = scene.run(&format!("duration = '10m'\n{ABORT}\n{OUTAGE}"));
    let ended = run.finish().exits(3).says("healthy_agents < 50%");
    let began = ended.all(Event::AbortCondition).pop().unwrap();
    assert_eq!(began["holds"], true);
    let waited = seconds_between(&began, &ended.first(Event::Aborted));
    assert!(waited >= 2.0, "aborted after {waited} s");
    assert_eq!(scene.pgchaos.report()["verdict"], "aborted");
    scene.postgres.wait_for_clients(2);
}

#[test]
fn short_dips_do_not_add_up_to_the_window() {
    let scene = Scene::create();
    let _workers = start_workers(&scene, 1);
    let run = scene.run(&format!(
        "duration = '6s'
         {ABORT}
         [[fault]]
         kind = 'reset'
         every = '2s'
         [[fault]]
         kind = 'refuse'
         every = '2s'
         hold = '800ms'"
    ));
    let changes = run.finish().exits(0).all(Event::AbortCondition);
    let dips = changes.iter().filter(|change| change["holds"] == true);
    assert!(dips.count() >= 2);
}

#[test]
fn exactly_half_is_not_under_half() {
    let scene = Scene::create();
    let _workers = start_workers(&scene, 4);
    let settings = "baseline = '1s'\nduration = '3s'\ntarget.share = '50%'";
    let ended = scene
        .run(&format!("{settings}\n{ABORT}\n{OUTAGE}"))
        .finish()
        .exits(0);
    assert!(ended.all(Event::AbortCondition).is_empty());
}

#[test]
fn an_agent_is_unhealthy_from_a_hit_until_it_is_answered() {
    let scene = Scene::create();
    let connection = scene.connect();
    let mut run = scene.run("duration = '60s'\n[[fault]]\nkind = 'blackhole'\nfor = '2s'");
    connection.send("select 1");
    run.wait_for_with(Event::AgentHealth, "state", "unhealthy");
    connection.read().unwrap();
    run.wait_for_with(Event::AgentHealth, "state", "healthy");
}

/// The probe is healthy until `sicken`, though every agent is cut off from the start.
fn assert_probe_decides(scene: &Scene, probe: &str, sicken: impl FnOnce()) {
    let _workers = start_workers(scene, 1);
    let settings = "duration = '10m'\nsettle = '0s'";
    let mut run = scene.run(&format!("{settings}\nhealth.{probe}\n{ABORT}\n{OUTAGE}"));
    run.wait_for_with(Event::SwarmHealth, "healthy", true);
    run.wait_for_with(Event::Hit, "kind", "refuse");
    sicken();
    let sick = run.wait_for_with(Event::SwarmHealth, "healthy", false);
    assert!(seconds_between(&sick, &run.wait_for(Event::Aborted)) >= 2.0);
    run.finish().exits(3);
}

#[test]
fn health_from_a_command() {
    let scene = Scene::create();
    let probe = "command = ['test', '!', '-e', 'sick']";
    assert_probe_decides(&scene, probe, || scene.pgchaos.write("sick", ""));
}

#[test]
fn health_from_sql() {
    let scene = Scene::create();
    assert_probe_decides(&scene, "sql = 'select count(*) = 0 from notes'", || {
        scene.postgres.sql("insert into notes values (1)");
    });
}

#[test]
fn health_from_http() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let probe = format!("http = 'http://{}/health'", listener.local_addr().unwrap());
    let sick = Arc::new(AtomicBool::new(false));
    let is_sick = Arc::clone(&sick);
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.read(&mut [0; 4096]);
            let status = if is_sick.load(Ordering::Relaxed) {
                503
            } else {
                200
            };
            let reply =
                format!("HTTP/1.1 {status} \r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
            let _ = stream.write_all(reply.as_bytes());
        }
    });
    assert_probe_decides(&Scene::create(), &probe, || {
        sick.store(true, Ordering::Relaxed)
    });
}
