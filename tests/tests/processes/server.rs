//! `terminate`, `exhaust` and `restart`.

use pgchaos_tests::*;

fn sqlstate<T>(outcome: Result<T, Failure>) -> String {
    match outcome {
        Err(Failure::Server { sqlstate, .. }) => sqlstate,
        other => format!("{:?}", other.map(drop)),
    }
}

#[test]
fn terminate_ends_the_targets_backends_and_no_other() {
    let scene = Scene::create();
    let elsewhere = Cgroup::create();
    let stranger = Agent::start(&elsewhere);
    let spared = stranger.connect(scene.postgres.address());
    let victims = [scene.connect(), scene.connect()];
    let run = scene.inject(&format!("terminate --dsn {}", scene.postgres.dsn()));
    for victim in &victims {
        assert_eq!(sqlstate(victim.read()), "57P01");
        scene.postgres.wait_for_end_of(victim);
    }
    spared.assert_works();
    assert!(
        scene
            .postgres
            .log()
            .contains("due to administrator command")
    );
    run.interrupt()
        .exits(0)
        .says("fired 1 time, on 2 connections");
}

#[test]
fn terminate_spares_a_bystander_with_the_address_that_the_target_has_to_another_port() {
    let (scene, namespace) = (Scene::create(), Namespace::create());
    let bystander = scene.connect();
    let port = &bystander.query("select inet_client_port()").unwrap()[0][0];
    let other = Postgres::start_with(&PostgresOptions {
        namespace: Some(&namespace),
        ..PostgresOptions::default()
    });
    namespace.run(&format!(
        "sh -c 'echo {port} {port} >/proc/sys/net/ipv4/ip_local_port_range'"
    ));
    let cgroup = Cgroup::create();
    let agent = Agent::start_in(&cgroup, &namespace);
    let twin = agent.connect(other.address());
    assert_eq!(
        &twin.query("select inet_client_port()").unwrap()[0][0],
        port
    );

    let (dsn, port) = (scene.postgres.dsn(), other.port);
    let line = format!("inject terminate --cgroup {cgroup} --port {port} --dsn {dsn} --for 1s");
    scene
        .pgchaos
        .call(&line)
        .finish()
        .exits(4)
        .says("found no backend");
    bystander.assert_works();
}

#[test]
fn a_worker_recovers_from_terminate_and_one_that_exits_has_crashed() {
    let (postgres, pgchaos) = (Postgres::start(), Pgchaos::create());
    let run = |flags| {
        pgchaos.run(&format!(
            "duration = '1s'\npostgres.dsn = '{}'\ntarget.{}\n[[fault]]\nkind = 'terminate'\nat = '400ms'",
            postgres.dsn(),
            Worker::as_target(flags)
        ))
    };
    run("").finish().exits(0);
    let agent = &pgchaos.report()["reconnects"]["agents"][0];
    assert!(
        agent["recovered"] == true && agent["outages"] == 1,
        "{agent}"
    );
    assert_ne!(agent["noticed_by"], "never");
    run("--exit-on-error 1").finish().exits(1);
    assert_eq!(pgchaos.findings(), ["crashed-agent"]);
}

#[test]
fn exhaust_leaves_no_slot_until_it_ends_or_pgchaos_does() {
    let scene = Scene::create();
    let (early, server) = (scene.connect(), scene.postgres.address());
    for signal in [Signal::SIGINT, Signal::SIGKILL, Signal::SIGSTOP] {
        let mut run = scene.inject(&format!("exhaust --dsn {}", scene.postgres.dsn()));
        // A backend that was turned away may have held a slot for a moment.
        eventually("a newcomer is turned away", || {
            sqlstate(scene.agent.visit(server)) == "53300"
        });
        early.assert_works();
        run.signal(signal);
        let holders = "select count(*) from pg_stat_activity where application_name ~ 'pgchaos'";
        eventually("the slots are free", || {
            early.query(holders).unwrap()[0][0] == "0"
        });
        scene.connect().assert_works();
    }
}

#[test]
fn two_restarts_at_once_take_turns() {
    let pgchaos = Pgchaos::create();
    let mut run = pgchaos.run(&format!(
        "duration = '10m'\nsettle = '0s'\ntarget.{}
         fault = [{{ kind = 'restart' }}, {{ kind = 'restart' }}]",
        Worker::as_target("")
    ));
    run.wait_for_many(Event::VictimReturned, 2);
    assert!(run.interrupt().all(Event::Failure).is_empty());
}

#[test]
fn restart_runs_the_users_command_to_its_end_and_leaves_its_server_running() {
    let (pgchaos, cgroup) = (Pgchaos::create(), Cgroup::create());
    // The stand-in for a server stays in the background, as pg_ctl's does.
    let script = "echo stopped >> log; until [ -e go ]; do sleep 0.02; done
        sleep 600 & echo $! > pid; echo started >> log";
    pgchaos.write("restart.sh", script);
    let log = || std::fs::read_to_string(pgchaos.path("log")).unwrap_or_default();
    let mut run = pgchaos
        .call("inject restart --run 'sh restart.sh' --json")
        .start();
    eventually("the server is down", || log() == "stopped\n");
    run.signal(Signal::SIGKILL);
    eventually("the guardian has finished", || {
        pgchaos.files_in("runtime/runs").is_empty()
    });
    pgchaos.write("go", "");
    eventually("the server is up", || log() == "stopped\nstarted\n");
    cgroup.adopt(pgchaos.read("pid").trim().parse().unwrap());

    let call = pgchaos.call("inject restart --run 'sh restart.sh' --json");
    call.start()
        .armed()
        .interrupt()
        .exits(0)
        .says("the server came back");
    cgroup.adopt(pgchaos.read("pid").trim().parse().unwrap());
    let members = std::fs::read_to_string(cgroup.path().join("cgroup.procs")).unwrap();
    assert_eq!(members.lines().count(), 2);

    pgchaos
        .call("inject restart --run false")
        .finish()
        .exits(5)
        .says("may be down");
}

#[test]
fn a_server_that_is_down_leaves_nothing_when_pgchaos_is_killed() {
    let pgchaos = Pgchaos::create();
    let mut run = pgchaos.run(&format!(
        "duration = '10m'\ntarget.{}\n[[fault]]\nkind = 'restart'\nhold = '9m'",
        Worker::as_target("")
    ));
    let footprint = Footprint::of(&mut run, &pgchaos);
    let port = run.wait_for(Event::ServerStarted)["port"].as_u64().unwrap();
    assert!(std::net::TcpStream::connect(format!("127.0.0.1:{port}")).is_err());
    run.signal(Signal::SIGKILL);
    footprint.assert_gone();
}
