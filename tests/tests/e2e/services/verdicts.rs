//! Health and findings, where the connection that was hit is not the database's.

use pgchaos_tests::*;

use super::Stage;

#[test]
fn only_the_provider_s_own_answer_makes_an_agent_healthy_again() {
    let (scene, provider) = (Scene::create(), Provider::start());
    let mut caller = Caller::start(&scene.cgroup);
    let database = format!("postgres://{}/once", scene.postgres.address());
    let mut run = scene.inject(&format!("error --times 2 --service {}", provider.address()));
    for status in ["500", "500", "200"] {
        assert_eq!(caller.call(&database), "ok");
        assert_eq!(caller.call(&provider.url()), status);
    }
    run.wait_for_with(Event::AgentHealth, "state", "healthy");
    let events = run.interrupt().events();
    let told = events
        .iter()
        .filter_map(|event| match event["event"].as_str()? {
            "agent-health" => event["state"].as_str(),
            name @ ("hit" | "connection-answered") => Some(name),
            _ => None,
        });
    let answered = "connection-answered";
    assert_eq!(
        told.collect::<Vec<_>>(),
        [
            answered,
            "unhealthy",
            "hit",
            answered,
            "hit",
            answered,
            answered,
            "healthy"
        ]
    );
}

/// The findings of 2 s of errors, with so low a limit that even a starved caller exceeds it.
fn findings(fault: &str, path: &str, flags: &str) -> Vec<String> {
    let stage = Stage::create();
    let flags = format!("--loop {}{path} {flags}", stage.provider.url());
    let _caller = Caller::start_loop(&stage.cgroup, &flags);
    eventually("the agent calls", || stage.provider.requests() > 0);
    stage.pgchaos.write(
        "test.toml",
        &format!(
            "name = 'test'\nduration = '2s'\nexpect.storm_rate = 5
            fault = [{{ kind = 'error', service = 'llm', {fault} }}]"
        ),
    );
    let ended = stage.arm("run test.toml").finish();
    let findings = stage.pgchaos.findings();
    ended.exits((!findings.is_empty()).into());
    findings
}

#[test]
fn a_connection_for_each_request_is_no_storm_even_if_every_request_fails() {
    assert_eq!(
        findings("", "/once", "--pause 0.05 --backoff 0.06"),
        [""; 0]
    );
}

#[test]
fn reconnecting_after_each_of_some_errors_is_no_storm() {
    assert_eq!(
        findings("probability = 0.3", "", "--pause 0 --backoff 0"),
        [""; 0]
    );
}

#[test]
fn retrying_with_no_pause_is_a_storm() {
    assert_eq!(
        findings("", "/once", "--pause 0.3 --backoff 0"),
        ["retry-storm"]
    );
}
