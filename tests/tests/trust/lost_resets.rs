//! A path that loses the resets which are to end a server's side of a connection.

use std::fs;
use std::os::unix::fs::DirBuilderExt;

use pgchaos_tests::*;
use serde_json::{Value, json};

/// A server behind a NAT, and an agent whose connections each hold a lock.
struct Remote {
    agent: Agent,
    scene: Scene,
    nat: Nat,
}

impl Remote {
    fn create() -> Self {
        let nat = Nat::create();
        let scene = Scene::around(Postgres::start_with(&PostgresOptions {
            namespace: Some(&nat.server),
            ..Default::default()
        }));
        Self {
            agent: Agent::start_in(&scene.cgroup, &nat.agent),
            scene,
            nat,
        }
    }

    fn connect(&self, host: &str) -> Connection {
        let connection = self.agent.connect(self.scene.postgres.address_on(host));
        let lock = "select pg_advisory_lock(pg_backend_pid())";
        connection.query(lock).unwrap();
        connection
    }

    fn locks(&self) -> usize {
        (self.scene.postgres).count("pg_locks where locktype = 'advisory'")
    }

    /// In place of any earlier rule. The router has seen these segments by then.
    fn lose(&self, segments: &str) {
        self.nat.server.run(&format!(
            "nft 'flush ruleset; table inet loss {{ chain input {{ \
             type filter hook input priority 0; {segments} drop; }}; }}'"
        ));
    }
}

const RESETS: &str = "tcp flags & rst == rst";

#[test]
fn a_lost_reset_is_sent_again_until_the_server_has_it() {
    let remote = Remote::create();
    let lose_the_first = format!("{RESETS} numgen inc mod 1000 < 12");
    for (kind, signal) in [
        ("reset", Signal::SIGINT),
        ("close", Signal::SIGINT),
        ("vanish", Signal::SIGINT),
        ("orphan", Signal::SIGINT),
        ("orphan", Signal::SIGKILL),
    ] {
        let hosts = [Nat::SERVER_V4, Nat::SERVER_V6, Nat::PUBLISHED];
        let _connections = hosts.map(|host| remote.connect(host));
        remote.lose(&lose_the_first);
        let mut run = remote.scene.inject(kind);
        run.wait_for_many(Event::Hit, hosts.len());
        run.signal(signal);
        let ended = run.finish();
        assert_eq!(ended.all(Event::Note), [Value::Null; 0], "{kind}");
        eventually(&format!("{kind} leaves no lock"), || remote.locks() == 0);
        none_left("guardians", || remote.scene.pgchaos.processes());
        assert_eq!(remote.scene.pgchaos.files_in("runtime").len(), 0, "{kind}");
    }
}

#[test]
fn a_server_that_never_gets_its_reset_is_told_of() {
    let remote = Remote::create();
    let connection = remote.connect(Nat::SERVER_V4);
    remote.lose(RESETS);
    let mut run = remote.scene.inject("orphan");
    run.wait_for(Event::Hit);
    let client = connection.client;
    run.interrupt().exits(5).says(&format!(
        "may still have the connection from {client}, locks included: its resets do not arrive"
    ));
    assert_eq!(remote.locks(), 1);

    remote.lose("tcp dport 1");
    let next = remote.scene.inject("refuse --for 1ms");
    next.finish().says("swept up");
    eventually("the lock is free", || remote.locks() == 0);
}

#[test]
fn a_reset_that_cannot_be_sent_keeps_no_other_from_leaving() {
    let remote = Remote::create();
    let _connection = remote.connect(Nat::SERVER_V4);
    let mut run = remote.scene.inject("orphan");
    run.wait_for(Event::Hit);
    let journal = remote.scene.pgchaos.files_in("runtime/runs").into_iter();
    let journal = journal.filter(|path| path.ends_with("journal"));
    let journal: String = journal
        .map(|path| fs::read_to_string(path).unwrap())
        .collect();
    let line = journal.lines().find(|line| line.contains("half-cut"));
    let line: Value = serde_json::from_str(line.unwrap()).unwrap();
    let mut real = line["entry"][1]["fault"]["half-cut"].clone();
    real.as_object_mut().unwrap().remove("sink");
    let mut unroutable = real.clone();
    unroutable["route"]["server"] = json!("10.0.7.7:5432");
    remote.nat.agent.run("ip route add unreachable 10.0.7.7");

    // A run that died while it was cutting both.
    let sweeper = Pgchaos::create();
    let folder = "runtime/runs/dead";
    let mut private = fs::DirBuilder::new();
    private.recursive(true).mode(0o700);
    private.create(sweeper.path(folder)).unwrap();
    let cuts = format!("{folder}/latest-cuts");
    sweeper.write(&cuts, &json!([1, [unroutable, real], 1]).to_string());
    let entry = json!({ "entry": [1, { "fault": { "latest-cuts": sweeper.path(&cuts) } }] });
    sweeper.write(&format!("{folder}/journal"), &entry.to_string());
    let sweep = sweeper.call("inject refuse --for 1ms --port 1 -- true");
    sweep.finish().says("10.0.7.7:5432 may still have");
    eventually("the lock is free", || remote.locks() == 0);
}
