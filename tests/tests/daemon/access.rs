//! Who gets in, and what no request can do. Each refusal must leave everything as it was.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use pgchaos_tests::*;
use serde_json::json;

use crate::Host;

const OPEN: &str = "--listen 127.0.0.1:0 --allow any";

#[test]
fn the_port_needs_the_token_and_its_own_origin() {
    let host = Host::with(OPEN);
    let connection = host.scene.connect();
    let port = || host.daemon.port();
    let own_origin = format!("Origin: {}", host.daemon.url.as_ref().unwrap());
    let strangers = [
        (port(), 401, "unauthorized", "no token"),
        (
            port().with("Authorization: Bearer "),
            401,
            "unauthorized",
            "no token",
        ),
        (
            port().with("Authorization: Bearer a-token-for-the-test"),
            401,
            "unauthorized",
            "wrong",
        ),
        (
            port().with_token().with("Origin: http://example.test"),
            403,
            "forbidden",
            "origin",
        ),
        (
            port().with_token().with("Origin: http://127.0.0.1:1"),
            403,
            "forbidden",
            "origin",
        ),
        (
            port().with_token().with("Origin: null"),
            403,
            "forbidden",
            "origin",
        ),
        (
            port().with_token().with("Sec-Fetch-Site: cross-site"),
            403,
            "forbidden",
            "origin",
        ),
        (
            host.daemon.api().with("Origin: http://localhost"),
            403,
            "forbidden",
            "no web page",
        ),
    ];
    let fault = host.aimed(json!({ "kind": "reset" }));
    for (stranger, status, code, cause) in &strangers {
        stranger
            .post("injections", &fault)
            .is_refused(*status, code, cause);
        for route in [
            "status",
            "runs",
            "/metrics",
            "events",
            "openapi.json",
            "nothing",
        ] {
            stranger
                .send("GET", route, "")
                .is_refused(*status, code, cause);
        }
    }
    host.assert_nothing_ran();
    connection.assert_works();

    let run = port()
        .with_token()
        .with(&own_origin)
        .start("injections", &fault);
    assert_eq!(run["caller"], "token from 127.0.0.1");
    assert_eq!(connection.read(), RESET);
    for (stranger, status, code, cause) in &strangers {
        stranger
            .send("POST", "reset", "")
            .is_refused(*status, code, cause);
    }
    assert_eq!(host.api.look_at(&run)["state"], "armed");
}

#[test]
fn not_even_root_can_send_a_command_or_sql() {
    let host = Host::create();
    let touched = host.scene.pgchaos.path("touched");
    let touch = json!(["touch", touched]);
    let smuggled = [
        json!({ "kind": "reset", "target": { "command": touch } }),
        json!({ "kind": "command", "run": touch }),
        json!({ "kind": "restart", "run": touch }),
        json!({ "kind": "reset", "undo": touch }),
        json!({ "kind": "reset", "rollback": { "command": touch } }),
        json!({ "kind": "reset", "health": { "command": touch } }),
        json!({ "kind": "reset", "postgres": { "setup": "insert into notes values (1)" } }),
        json!({ "kind": "reset", "expect": { "no_rows": ["insert into notes values (1)"] } }),
        json!({ "kind": "reset", "dsn": host.scene.postgres.dsn() }),
    ];
    for fields in smuggled {
        let mut body = host.aimed(fields);
        host.api
            .post("injections", &body)
            .is_refused(403, "forbidden", "cannot carry");
        body.as_object_mut().unwrap().remove("kind");
        body["name"] = json!("lost-commit");
        host.api
            .post("experiments/predefined", &body)
            .is_refused(403, "forbidden", "cannot carry");
    }
    host.assert_nothing_ran();
    assert!(!touched.exists());
    assert_eq!(host.scene.notes(), 0);
}

#[test]
fn only_files_that_the_folder_holds_are_read() {
    let host = Host::create();
    let pgchaos = &host.scene.pgchaos;
    let file = "name = 'x'\nduration = '1s'\npostgres.setup.command = ['touch', 'touched']\n\
        [[fault]]\nkind = 'reset'";
    pgchaos.write("outside.toml", file);
    pgchaos.write("experiments/open.toml", file);
    let outside = pgchaos.path("outside.toml");
    std::os::unix::fs::symlink(&outside, pgchaos.path("experiments/link.toml")).unwrap();
    let open_to_all = fs::Permissions::from_mode(0o666);
    fs::set_permissions(pgchaos.path("experiments/open.toml"), open_to_all).unwrap();

    let post = |name: &str| {
        host.api.post(
            "experiments/predefined",
            &host.aimed(json!({ "name": name })),
        )
    };
    for name in [
        "../outside",
        "../outside.toml",
        outside.to_str().unwrap(),
        "./../outside",
        "..",
    ] {
        post(name).is_refused(403, "forbidden", "not by a path");
    }
    post("link").is_refused(403, "forbidden", "leads out of the folder");
    post("open").is_refused(403, "forbidden", "everyone can write");
    // It is in the daemon's working folder.
    post("outside.toml").is_refused(404, "not-found", "no experiment");
    host.assert_nothing_ran();
    assert!(!pgchaos.path("touched").exists() && !pgchaos.path("experiments/touched").exists());
}

#[test]
fn an_oversized_body_is_refused() {
    let host = Host::create();
    let connection = host.scene.connect();
    let fault = host.aimed(json!({ "kind": "reset" })).to_string();
    let padded = |length: usize| fault.clone() + &" ".repeat(length - fault.len());
    for length in [(64 << 10) + 1, 8 << 20] {
        host.api
            .send("POST", "injections", &padded(length))
            .is_refused(413, "too-large", "64 KiB");
    }
    host.assert_nothing_ran();
    connection.assert_works();

    let run = host
        .api
        .send("POST", "injections", &padded(64 << 10))
        .json(201);
    host.api
        .send("POST", "reset", &padded(1 << 20))
        .is_refused(413, "too-large", "64 KiB");
    assert_eq!(host.api.look_at(&run)["state"], "armed");
}

#[test]
fn without_the_gate_it_answers_status_and_nothing_else() {
    let scene = Scene::create();
    let connection = scene.connect();
    let invocation = Daemon::invocation(&scene.pgchaos, "").without_env("PGCHAOS_ENABLED");
    let daemon = Daemon::start_from(invocation);
    let host = Host {
        api: daemon.api(),
        daemon,
        scene,
    };
    let status = host.api.get("status");
    assert_eq!(status["enabled"], false);
    assert!(
        status["reason"]
            .as_str()
            .unwrap()
            .contains("PGCHAOS_ENABLED")
    );

    let body = host.aimed(json!({ "kind": "reset" })).to_string();
    let routes = "POST injections, POST experiments/predefined, POST reset, DELETE injections/7, \
        GET injections, GET runs, GET experiments, GET events, GET metrics, GET /metrics, GET openapi.json";
    for (method, route) in routes.split(", ").filter_map(|route| route.split_once(' ')) {
        host.api
            .send(method, route, &body)
            .is_refused(403, "disabled", "PGCHAOS_ENABLED");
    }
    connection.assert_works();
}

#[test]
fn the_stop_file_ends_what_is_live_and_admits_no_more() {
    let host = Host::create();
    let run = host.inject(json!({ "kind": "refuse" }));
    host.scene.pgchaos.create_stop_file();
    assert_eq!(host.api.wait_for(&run)["exit"], 3);
    assert_eq!(host.api.get("status")["enabled"], false);
    let again = host
        .api
        .post("injections", &host.aimed(json!({ "kind": "refuse" })));
    again.is_refused(403, "disabled", "stop file");
    host.scene.connect().assert_works();
}

#[test]
fn the_socket_is_roots_unless_a_group_is_named() {
    let pgchaos = Pgchaos::create();
    let gid = host::unprivileged_user().gid.as_raw();
    for (flags, mode, owner) in [
        (String::new(), 0o600, 0),
        (format!("--group {gid}"), 0o660, gid),
    ] {
        let daemon = Daemon::start(&pgchaos, &flags);
        let socket = daemon.socket.metadata().unwrap();
        assert_eq!((socket.mode() & 0o777, socket.gid()), (mode, owner));
        assert_eq!(daemon.url, None);
    }
}

#[test]
fn it_does_not_start_unsafely() {
    let pgchaos = Pgchaos::create();
    let namespace = Namespace::create();
    let start = |flags: &str| {
        let mut invocation = Daemon::invocation(&pgchaos, flags);
        invocation.command.in_namespace(&namespace);
        invocation
    };
    pgchaos.write("short", "secret\n");
    start("--listen 127.0.0.1:0")
        .without_env("PGCHAOS_TOKEN")
        .finish()
        .exits(2)
        .says("needs a token");
    start("--listen 127.0.0.1:0 --token-file short")
        .finish()
        .exits(2)
        .says("at least 16");
    start("--listen 0.0.0.0:0")
        .finish()
        .exits(2)
        .says("needs TLS");
    start("--listen 0.0.0.0:0 --tls-cert short --tls-key short")
        .finish()
        .exits(2)
        .says("PEM certificate");
    start("--group pgchaos-no-such-group")
        .finish()
        .exits(2)
        .says("no group");
    start("--allow everything")
        .finish()
        .exits(2)
        .says("a rule is");
    start("--socket short").finish().exits(2).says("in the way");
    assert_eq!(pgchaos.read("short"), "secret\n");

    let running = Daemon::start(&pgchaos, "");
    start("").finish().exits(2).says("another daemon listens");
    start("--socket other")
        .finish()
        .exits(2)
        .says("another daemon uses it");
    assert_eq!(running.api().get("status")["enabled"], true);
    fs::set_permissions(
        pgchaos.path("experiments"),
        fs::Permissions::from_mode(0o777),
    )
    .unwrap();
    start("--socket other")
        .finish()
        .exits(2)
        .says("everyone can write");
}
