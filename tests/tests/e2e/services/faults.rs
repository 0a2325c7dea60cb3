//! Each kind and each trigger on another service, and each fault on its own service alone.

use std::process::Stdio;
use std::time::{Duration, Instant};

use pgchaos_tests::*;

use super::{RESET_ERROR, Stage};

#[test]
fn each_kind_that_breaks_a_call_breaks_it_in_its_own_way() {
    let mut stage = Stage::create();
    let url = stage.provider.url();
    for (fault, seen) in [
        ("reset", RESET_ERROR),
        ("reset --when request", RESET_ERROR),
        ("orphan --when request", RESET_ERROR),
        ("close --when request", "RemoteDisconnected"),
        ("corrupt", "BadStatusLine"),
        ("close --after-bytes 5", "BadStatusLine"),
        ("vanish", "silence"),
        ("stall", "silence"),
        ("loss --percent 100", "silence"),
    ] {
        assert_eq!(stage.call(), "200", "before {fault}");
        let mut run = stage.arm(&format!("inject {fault}"));
        match seen {
            "silence" => stage.caller.assert_silent(&url),
            // A body would be a second write, which may or may not meet the closed socket.
            _ => assert_eq!(stage.caller.post(&url, 0), seen, "{fault}"),
        }
        assert_eq!(run.wait_for(Event::Hit)["service"], "llm");
        run.interrupt();
    }
    let _run = stage.arm("inject refuse");
    assert_eq!(stage.call(), "ConnectionRefusedError");
}

#[test]
fn bandwidth_slows_a_reply_of_any_protocol() {
    let mut stage = Stage::create();
    let _run = stage.arm("inject bandwidth --rate 400B/s");
    let began = Instant::now();
    assert_eq!(stage.call(), "200");
    assert!(began.elapsed() >= Duration::from_millis(200));
}

#[test]
fn a_subscriber_that_sends_nothing_is_healthy_again_at_its_next_message() {
    let (stage, redis) = (Stage::create(), Redis::start());
    let mut subscribe = redis.command("subscribe news");
    subscribe.in_cgroup(&stage.cgroup).stdout(Stdio::null());
    let _subscriber = Process::spawn(&mut subscribe, Signal::SIGKILL);
    let publish = || output_of(&mut redis.command("publish news hello"));
    eventually("it has subscribed", || publish() == "1");
    let line = format!("inject latency --delay 10ms --service {}", redis.port);
    let mut run = stage.aim(&line).start().armed();
    publish();
    run.wait_for(Event::Hit);
    run.wait_for_with(Event::AgentHealth, "state", "healthy");
}

#[test]
fn now_request_and_connect_land_under_tls() {
    let mut stage = Stage::around(Provider::start_with_tls());
    for when in ["now", "request", "connect"] {
        assert_eq!(stage.call(), "200");
        let (served, url) = (stage.provider.requests(), stage.provider.url());
        let mut run = stage.arm(&format!("inject reset --when {when}"));
        let url = if when == "connect" {
            url + "/once"
        } else {
            url
        };
        assert!(stage.caller.call(&url).parse::<u16>().is_err(), "{when}");
        run.wait_for(Event::Hit);
        assert_eq!(stage.provider.requests(), served, "{when}");
    }
}

#[test]
fn in_one_run_each_fault_hits_only_its_own_service() {
    let (scene, provider, redis) = (Scene::create(), Provider::start(), Redis::start());
    let mut caller = Caller::start(&scene.cgroup);
    let (llm, search, bus) = (provider.url(), provider.url_on("127.0.0.2"), redis.url());
    let connection = scene.connect();
    assert_eq!(
        [&llm, &search, &bus].map(|url| caller.call(url)),
        ["200", "200", "ok"]
    );
    let run = scene.run(&format!(
        "duration = '60s'
        services = {{ llm = {}, search = '127.0.0.2:{0}', bus = {} }}
        fault = [
            {{ kind = 'error', service = 'llm', status = 429 }},
            {{ kind = 'reset', service = 'bus' }},
            {{ kind = 'close', when = 'before-commit' }},
        ]",
        provider.port, redis.port
    ));
    connection.assert_works();
    assert_eq!(
        [&llm, &search, &bus].map(|url| caller.call(url)),
        ["429", "200", RESET_ERROR]
    );
    assert_eq!(caller.call(&bus), "ok");
    assert_eq!(
        connection.query("insert into notes values (1)"),
        Err(Failure::EndOfFile)
    );

    let ended = run.interrupt();
    let hits = ended
        .all(Event::Hit)
        .into_iter()
        .map(|hit| hit["service"].clone());
    assert_eq!(hits.collect::<Vec<_>>(), ["bus", "llm", "database"]);
    // The parser would have said that they do not speak Postgres.
    assert!(ended.all(Event::Doubt).is_empty());
    let report = scene.pgchaos.report();
    let services = [0, 1, 2].map(|fault| &report["faults"][fault]["service"]);
    assert_eq!(services, ["llm", "bus", "database"]);
    assert!(
        scene
            .pgchaos
            .read("out/report.html")
            .contains("error on llm")
    );
}

#[test]
fn another_service_is_not_parsed_even_if_it_speaks_postgres() {
    let scene = Scene::create();
    let other = scene.postgres.address_on("::1");
    let _run = scene.inject(&format!(
        "reset --when before-statement --service other={other} --service database"
    ));
    scene.agent.connect(other).assert_works();
    assert_eq!(scene.connect().query("select 1"), RESET);
}

#[test]
fn probes_in_an_agent_read_its_database_and_not_its_https() {
    let (scene, provider) = (
        Scene::around(Postgres::start_with_tls()),
        Provider::start_with_tls(),
    );
    let mut caller = Caller::start(&scene.cgroup);
    let database = format!("postgres+tls://{}", scene.postgres.address());
    let mut run = scene.inject(&format!(
        "reset --when before-statement --skip 1 --probes agent --service llm={} --service database",
        provider.address()
    ));
    assert_eq!(caller.call(&database), "ok");
    let objects = BpfObjects::held_by(run.pid());
    let parsed = objects.entries_in("WIRE_SESSIONS");
    assert_ne!(parsed, 0);
    assert_eq!([(); 2].map(|()| caller.call(&provider.url())), ["200"; 2]);
    assert_eq!(objects.entries_in("WIRE_SESSIONS"), parsed);
    assert_ne!(caller.call(&database), "ok");
    assert_eq!(run.wait_for(Event::Hit)["service"], "database");
}
