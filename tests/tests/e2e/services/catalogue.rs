//! The effect of each built-in experiment on the model provider or the bus.

use std::time::{Duration, Instant};

use pgchaos_tests::*;

use super::{RESET_ERROR, Stage};

#[test]
fn llm_high_latency_makes_a_reply_five_seconds_late() {
    let mut stage = Stage::create();
    let _run = stage.arm("run llm-high-latency");
    let began = Instant::now();
    assert_eq!(stage.call(), "200");
    assert!(began.elapsed() >= Duration::from_secs(5));
}

#[test]
fn llm_intermittent_errors_fails_three_requests_in_ten() {
    let mut stage = Stage::create();
    let _run = stage.arm("run llm-intermittent-errors");
    let outcomes: Vec<_> = (0..200).map(|_| stage.call()).collect();
    let count = |status| outcomes.iter().filter(|it| *it == status).count();
    assert!((45..=75).contains(&count("500")), "{}", count("500"));
    assert_eq!(count("500") + count("200"), 200);
    assert_eq!(stage.provider.requests(), count("200"));
}

#[test]
fn llm_timeout_lets_the_request_through_and_no_answer() {
    let mut stage = Stage::create();
    assert_eq!(stage.call(), "200");
    let run = stage.arm("run llm-timeout");
    stage.caller.assert_silent(&stage.provider.url());
    eventually("the provider has it", || stage.provider.requests() == 2);
    run.interrupt();
    assert_eq!(stage.call(), "200");
}

#[test]
fn circuit_breaker_force_open_fails_every_call_before_it_arrives() {
    let mut stage = Stage::create();
    assert_eq!(stage.call(), "200");
    let run = stage.arm("run circuit-breaker-force-open");
    assert_eq!([(); 10].map(|()| stage.call()), [RESET_ERROR; 10]);
    assert_eq!(stage.provider.requests(), 1);
    run.interrupt();
    assert_eq!(stage.call(), "200");
}

#[test]
fn message_bus_partition_holds_a_command_until_it_ends_and_spares_the_rest() {
    let (mut stage, redis) = (Stage::create(), Redis::start());
    let mut publisher = Caller::start(&stage.cgroup);
    assert_eq!(publisher.call(&redis.url()), "ok");
    let line = format!("run message-bus-partition --service bus={}", redis.port);
    let mut run = stage.aim(&line).start().armed();
    publisher.begin(&redis.url(), 0, patience());
    assert_eq!(run.wait_for(Event::Hit)["service"], "bus");
    stage.caller.assert_silent(&redis.url());
    assert_eq!((stage.call().as_str(), redis.calls()), ("200", 1));
    run.interrupt();
    assert_eq!((publisher.outcome().as_str(), redis.calls()), ("ok", 2));
}

#[test]
fn each_holds_for_a_sound_agent_when_it_is_cut_short() {
    let (provider, redis, postgres) = (Provider::start(), Redis::start(), Postgres::start());
    let llm = (
        format!("--service llm={}", provider.address()),
        provider.url(),
    );
    let bus = (format!("--service bus={}", redis.port), redis.url());
    let database = (String::new(), format!("postgres://{}", postgres.address()));
    let runs = [
        ("llm-high-latency", &llm),
        ("llm-intermittent-errors", &llm),
        ("llm-timeout", &llm),
        ("circuit-breaker-force-open", &llm),
        ("message-bus-partition", &bus),
        ("database-slow", &database),
        ("database-errors", &database),
    ]
    .map(|(name, (service, url))| {
        let (pgchaos, port) = (Pgchaos::create(), postgres.port);
        let mut call = pgchaos.call(&format!(
            "run {name} {service} --port {port} --baseline 10ms --duration 2s --seed 7 --json --out out --"
        ));
        call.command.args(Caller::argv(&format!("--loop {url}")));
        (call.start().armed(), pgchaos)
    });
    for (run, _pgchaos) in runs {
        run.finish().exits(0);
    }
}
