//! A request to an HTTP service that takes effect, and whose reply is lost.

use pgchaos_tests::*;

fn inject(pgchaos: &Pgchaos, cgroup: &Cgroup, provider: &Provider, fault: &str) -> Run {
    let line = format!(
        "inject {fault} --service {} --cgroup {cgroup} --json",
        provider.address()
    );
    pgchaos.call(&line).start().armed()
}

#[test]
fn only_the_named_method_and_path_lose_their_reply() {
    let (cgroup, provider, pgchaos) = (Cgroup::create(), Provider::start(), Pgchaos::create());
    let mut caller = Caller::start(&cgroup);
    let url = |path| format!("http://{}{path}", provider.address());
    let run = inject(
        &pgchaos,
        &cgroup,
        &provider,
        "reset --method post --path /orders/*/pay",
    );
    assert_eq!(caller.call(&url("/orders/7")), "200");
    assert_eq!(caller.call(&url("/orders/7/payment")), "200");
    assert_eq!(
        caller.post(&url("/orders/7/pay?x=1"), 300_000),
        "ConnectionResetError"
    );
    assert_eq!(provider.requests(), 3);
    run.interrupt().says("fired 1 time");

    let run = inject(
        &pgchaos,
        &cgroup,
        &provider,
        "error --status 503 --path /pay",
    );
    assert_eq!(
        [caller.call(&url("/other")), caller.call(&url("/pay"))],
        ["200", "503"]
    );
    assert_eq!(provider.requests(), 4);
    run.interrupt();
    let _run = inject(&pgchaos, &cgroup, &provider, "reset --method DELETE");
    assert_eq!(caller.call(&url("/pay")), "200");
}

#[test]
fn under_tls_a_reply_can_be_lost_and_a_path_is_no_quiet_pass() {
    let (cgroup, provider, pgchaos) = (
        Cgroup::create(),
        Provider::start_with_tls(),
        Pgchaos::create(),
    );
    let mut caller = Caller::start(&cgroup);
    let run = inject(&pgchaos, &cgroup, &provider, "reset --method POST");
    assert_eq!(caller.call(&provider.url()), "200");
    run.interrupt().says("cannot be read under TLS");
    let _run = inject(&pgchaos, &cgroup, &provider, "close --when reply");
    assert_eq!(caller.call(&provider.url()), "RemoteDisconnected");
    assert_eq!(provider.requests(), 2);
}
