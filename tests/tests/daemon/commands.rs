//! `pgchaos status` and `pgchaos reset`.

use pgchaos_tests::daemon::id_of;
use pgchaos_tests::*;
use serde_json::{Value, json};

use crate::Host;

#[test]
fn status_shows_what_is_active_and_reset_ends_it() {
    let host = Host::create();
    let (pgchaos, server) = (&host.scene.pgchaos, host.scene.postgres.address());
    let run = host.inject(json!({ "kind": "refuse" }));
    assert_eq!(host.scene.agent.visit(server), REFUSED);
    eventually("it has fired", || {
        host.api.look_at(&run)["faults"][0]["fired"] == 1
    });
    let shown = pgchaos.call("status").finish().exits(0).stdout();
    for words in [
        ", enabled",
        id_of(&run),
        "s left",
        "refuse: fired 1 time",
        "1 unhealthy",
    ] {
        assert!(shown.contains(words), "no {words:?} in {shown}");
    }
    let line = format!("status --json --socket {}", host.daemon.socket.display());
    let status = pgchaos
        .call(&line)
        .without_env("PGCHAOS_SOCKET")
        .finish()
        .exits(0);
    let status: Value = serde_json::from_str(&status.stdout()).unwrap();
    assert_eq!(status["injections"][0]["id"], run["id"]);

    pgchaos
        .call("reset")
        .finish()
        .exits(0)
        .says("rolled back 1 run");
    assert_eq!(host.scene.agent.visit(server), Ok(vec![vec!["1".into()]]));
    assert!(
        pgchaos
            .call("status")
            .finish()
            .stdout()
            .contains("No fault is active")
    );
    assert_eq!(
        pgchaos.call("reset --json").finish().exits(0).stdout(),
        r#"{"stopped":[]}"#
    );
}

#[test]
fn they_say_why_they_cannot_reach_the_daemon() {
    let mut pgchaos = Pgchaos::create();
    pgchaos
        .call("status")
        .finish()
        .exits(5)
        .says("no daemon listens");
    pgchaos
        .call("reset")
        .finish()
        .exits(5)
        .says("no daemon listens");
    let invocation = Daemon::invocation(&pgchaos, "").without_env("PGCHAOS_ENABLED");
    let _daemon = Daemon::start_from(invocation);
    assert!(
        pgchaos
            .call("status")
            .finish()
            .exits(0)
            .stdout()
            .contains("disabled")
    );
    pgchaos
        .call("reset")
        .finish()
        .exits(2)
        .says("PGCHAOS_ENABLED");
    pgchaos
        .call_unprivileged("status")
        .finish()
        .exits(2)
        .says("try sudo");
}
