//! `error` with a status, as real clients read it.

use pgchaos_tests::*;

use super::Stage;

/// Far more than the sockets' buffers hold.
const LARGE: usize = 16 << 20;

#[test]
fn each_client_reads_the_status_and_the_message_whatever_it_was_sending() {
    let (provider, pgchaos) = (Provider::start(), Pgchaos::create());
    let curl = r#"for size; do
        head -c $size /dev/zero | curl -sS --data-binary @- -o body -w '%{http_code} ' $0 &&
        sed -E 's/.*"message":"([^"]*)".*/\1/; s/^\{\}$/served/' body && echo
    done"#;
    for client in [
        ["python3", &source("urllib_client.py")].as_slice(),
        &["node", &source("fetch.js")],
        &["sh", "-c", curl],
    ] {
        let served = provider.requests();
        let mut call = pgchaos.call(&format!(
            "inject error --status 429 --message 'slow down, café' --skip 1 --times 3 --service {} --",
            provider.address()
        ));
        let sizes = [10, 10, 0, LARGE, 10].map(|size| size.to_string());
        call.command.args(client).arg(provider.url()).args(sizes);
        let said = call.env("no_proxy", "*").finish().exits(0).stdout();
        let refused = "429 slow down, café\n".repeat(3);
        assert_eq!(
            said,
            format!("200 served\n{refused}200 served"),
            "{client:?}"
        );
        assert_eq!(provider.requests(), served + 2, "{client:?}");
    }
}

#[test]
fn a_connection_kept_alive_from_before_the_run_gets_the_error_only_when_it_asks() {
    let mut stage = Stage::create();
    assert_eq!(stage.call(), "200");
    let mut run = stage.arm("inject error --times 1");
    assert_eq!(stage.caller.post(&stage.provider.url(), LARGE), "500");
    assert_eq!(run.wait_for(Event::ConnectionOpened)["existing"], true);
    assert_eq!(stage.provider.requests(), 1);
    assert_eq!(stage.call(), "200");
}

#[test]
fn a_large_request_to_a_published_port_gets_its_error() {
    let (namespace, pgchaos) = (Namespace::create(), Pgchaos::create());
    let provider = Provider::start_in(&namespace);
    let rule = format!(
        "ip daddr 127.0.0.9 tcp dport 80 dnat ip to {}",
        provider.address()
    );
    namespace.add_nat_rule("output", &rule);
    let mut call = pgchaos.call("inject error --times 1 --service 127.0.0.9:80 --");
    call.command.args(Caller::argv("")).in_namespace(&namespace);
    let calls = format!("http://127.0.0.9 {LARGE} {}\n", patience().as_secs()).repeat(2);
    assert_eq!(call.stdin(&calls).finish().exits(0).stdout(), "500\n200");
}

#[test]
fn under_tls_it_resets_one_request_for_each_firing_and_says_so() {
    let mut stage = Stage::around(Provider::start_with_tls());
    let run = stage.arm("inject error --status 503 --skip 2 --times 1");
    let once = stage.provider.url() + "/once";
    // With no body, since a session ticket that came just before one would make it a request.
    let served = [(); 4].map(|()| stage.caller.post(&once, 0) == "200");
    assert_eq!(served, [true, true, false, true]);
    assert_eq!(stage.provider.requests(), 3);
    let ended = run.interrupt().says("can only reset");
    assert!(ended.all(Event::Doubt).is_empty());
}

#[test]
fn a_service_that_does_not_speak_http_is_left_alone_and_the_run_says_why() {
    let (redis, pgchaos) = (Redis::start(), Pgchaos::create());
    let port = redis.port;
    let line = format!("inject error --service 127.0.0.1:{port} -- redis-cli -p {port} ping");
    let ended = pgchaos.call(&line).finish().exits(4);
    assert_eq!(ended.says("no HTTP/1 request").stdout(), "PONG");
}
