//! Which connections a service's address covers, and host names that change theirs.

use pgchaos_tests::*;
use serde_json::json;

use super::{RESET_ERROR, Stage};

const HOSTS: [&str; 4] = ["127.0.0.1", "[::ffff:127.0.0.1]", "127.0.0.2", "[::1]"];

#[test]
fn an_address_covers_its_host_in_either_family_and_a_port_covers_every_host() {
    let mut stage = Stage::create();
    let urls = HOSTS.map(|host| stage.provider.url_on(host));
    for (host, covered) in [
        ("127.0.0.1:", [true, true, false, false]),
        ("[::1]:", [false, false, false, true]),
        ("", [true; 4]),
    ] {
        urls.iter()
            .for_each(|url| assert_eq!(stage.caller.call(url), "200"));
        let line = format!("inject error --service {host}{}", stage.provider.port);
        let _run = stage.aim(&line).start().armed();
        for connection in ["", "/once"] {
            let hit = urls
                .each_ref()
                .map(|url| stage.caller.call(&format!("{url}{connection}")) == "500");
            assert_eq!(hit, covered, "{host} {connection}");
        }
    }
}

/// pgchaos knows these names, and asks no server for any other.
fn knowing(mut call: Invocation, pgchaos: &Pgchaos, hosts: &str) -> Invocation {
    pgchaos.write("etc/hosts", hosts);
    pgchaos.write(
        "etc/nsswitch.conf",
        "hosts: files\npasswd: files\ngroup: files\n",
    );
    call.command.with_resolver_of(&pgchaos.path("etc"));
    call
}

#[test]
fn a_name_covers_the_addresses_that_it_gains_and_keeps_those_that_it_loses() {
    let mut stage = Stage::create();
    let [old, new] = ["127.0.0.1", "127.0.0.2"].map(|host| stage.provider.url_on(host));
    let line = format!(
        "inject reset --when request --skip 1 --service llm.test:{}",
        stage.provider.port
    );
    let mut run = knowing(stage.aim(&line), &stage.pgchaos, "127.0.0.1 llm.test\n")
        .start()
        .armed();
    for url in [&old, &new, &new] {
        assert_eq!(stage.caller.call(url), "200");
    }

    stage.pgchaos.write("etc/hosts", "127.0.0.2 llm.test\n");
    run.wait_for_with(
        Event::ServiceCovered,
        "addresses",
        ["127.0.0.1", "127.0.0.2"],
    );
    // Each is called on the connection that it had, and then on a new one.
    for url in [&old, &old, &new, &new] {
        assert_eq!(stage.caller.call(url), RESET_ERROR);
    }
    stage.pgchaos.write("etc/hosts", "");
    run.wait_for(Event::Note);
    assert_eq!(stage.caller.call(&new), RESET_ERROR);
    run.interrupt().says("did not always resolve");
}

#[test]
fn a_started_agent_that_reached_an_address_before_the_name_gained_it_is_hit() {
    let (provider, pgchaos) = (Provider::start(), Pgchaos::create());
    let line = format!(
        "inject reset --when request --times 1 --service llm.test:{} --out out --",
        provider.port
    );
    let mut call = knowing(pgchaos.call(&line), &pgchaos, "127.0.0.2 llm.test\n");
    call.command
        .args(Caller::argv(&format!("--loop {}", provider.url())));
    let _run = call.start();
    eventually("the agent calls", || provider.requests() > 0);
    pgchaos.write("etc/hosts", "127.0.0.1 llm.test\n");
    for event in ["\"existing\":true", "\"hit\"", "connection-closed"] {
        eventually(event, || pgchaos.read("out/history.jsonl").contains(event));
    }
}

#[test]
fn a_name_that_does_not_resolve_or_that_leads_to_another_service_is_refused() {
    let pgchaos = Pgchaos::create();
    let port = Postgres::free_port();
    for (services, cause) in [
        (format!("llm=typo.test:{port}"), "llm (typo.test"),
        (format!("llm=blocked.test:{port}"), "does not resolve"),
        (
            format!("llm=llm.test:{port} --service 127.0.0.1:{port}"),
            "share an address",
        ),
    ] {
        let call = pgchaos.call(&format!("inject reset --service {services} -- touch ran"));
        let hosts = "127.0.0.1 llm.test\n0.0.0.0 blocked.test\n";
        knowing(call, &pgchaos, hosts).finish().exits(2).says(cause);
    }
    assert!(!pgchaos.path("ran").exists());
}

#[test]
fn a_request_to_the_daemon_gives_an_address_or_moves_a_built_in_s_service() {
    let mut stage = Stage::create();
    let daemon = Daemon::start(&stage.pgchaos, "");
    let (target, address) = (
        json!({ "cgroup": stage.cgroup.to_string() }),
        stage.provider.address(),
    );
    for (route, mut body, seen) in [
        (
            "injections",
            json!({ "kind": "error", "status": 503, "service": stage.provider.port }),
            "503",
        ),
        (
            "injections",
            json!({ "kind": "error", "service": "api", "services": { "api": address } }),
            "500",
        ),
        (
            "experiments/predefined",
            json!({ "name": "circuit-breaker-force-open", "services": { "llm": address } }),
            RESET_ERROR,
        ),
    ] {
        body["target"] = target.clone();
        let run = daemon.api().start(route, &body);
        assert_eq!(stage.call(), seen);
        daemon.api().remove(&run);
    }
}
