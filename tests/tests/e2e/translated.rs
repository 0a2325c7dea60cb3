//! Faults that deliver bytes to an agent whose own namespace translates its connection.

use std::time::{Duration, Instant};

use pgchaos_tests::*;

const DNAT: &str = "chain out { type nat hook output priority 0; \
    ip daddr 10.0.8.8 dnat ip to 10.0.2.2; ip6 daddr fd00:8::8 dnat ip6 to fd00:2::2; }";
const MASQUERADE: &str = "chain out { type nat hook postrouting priority 0; \
    meta l4proto tcp masquerade to :999-1023; }";

/// An IPv4 and an IPv6 connection, both open before any fault.
struct Translated {
    connections: [Connection; 2],
    _agent: Agent,
    scene: Scene,
    nat: Nat,
}

impl Translated {
    fn by_dnat() -> Self {
        Self::by(DNAT, ["10.0.8.8", "fd00:8::8"])
    }

    fn by_masquerade() -> Self {
        Self::by(MASQUERADE, [Nat::SERVER_V4, Nat::SERVER_V6])
    }

    fn by(chain: &str, servers: [&str; 2]) -> Self {
        let nat = Nat::create();
        nat.agent
            .run(&format!("nft 'table inet own {{ {chain}; }}'"));
        let scene = Scene::around(Postgres::start_with(&PostgresOptions {
            namespace: Some(&nat.server),
            ..Default::default()
        }));
        let agent = Agent::start_in(&scene.cgroup, &nat.agent);
        Self {
            connections: servers.map(|ip| agent.connect(scene.postgres.address_on(ip))),
            _agent: agent,
            scene,
            nat,
        }
    }

    fn tables_of_pgchaos(&self) -> usize {
        self.nat
            .agent
            .run("nft list tables")
            .matches("pgchaos")
            .count()
    }

    /// Each reply comes while the fault lasts, so only pgchaos can have delivered it.
    fn assert_replies_are_late(&self) {
        for connection in &self.connections {
            let asked = Instant::now();
            connection.assert_works();
            assert!(asked.elapsed() >= Duration::from_millis(100));
        }
    }
}

#[test]
fn latency_delivers_through_nat_and_its_table_dies_with_pgchaos() {
    for translated in [Translated::by_dnat(), Translated::by_masquerade()] {
        let mut run = translated.scene.inject("latency --delay 100ms --for 10m");
        assert_eq!(translated.tables_of_pgchaos(), 0);
        translated.assert_replies_are_late();
        assert_eq!(translated.tables_of_pgchaos(), 1);

        run.signal(Signal::SIGKILL);
        eventually("the table is gone", || translated.tables_of_pgchaos() == 0);
        translated
            .connections
            .iter()
            .for_each(Connection::assert_works);
    }
}

#[test]
fn a_stall_hands_over_its_replies_through_nat() {
    for translated in [Translated::by_dnat(), Translated::by_masquerade()] {
        let run = translated.scene.inject("stall");
        for connection in &translated.connections {
            connection.send("select 1");
            connection.assert_silent();
        }
        eventually("the table is made", || translated.tables_of_pgchaos() == 1);
        // So that no retransmission can stand in for what pgchaos holds.
        translated.nat.server.run("ip link set eth0 down");
        run.interrupt();
        for connection in &translated.connections {
            assert_eq!(connection.read(), Ok(vec![vec!["1".to_owned()]]));
        }
        assert_eq!(translated.tables_of_pgchaos(), 0);
    }
}

#[test]
fn a_connection_that_only_a_router_translates_gets_no_table() {
    let plain = Translated::by(DNAT, [Nat::SERVER_V4, Nat::SERVER_V6]);
    let _run = plain.scene.inject("latency --delay 100ms");
    plain.assert_replies_are_late();
    assert_eq!(plain.tables_of_pgchaos(), 0);
}

/// Connection tracking starts nothing from a FIN, so it leaves these segments as they are.
#[test]
fn last_words_arrive_through_nat() {
    for translated in [Translated::by_dnat(), Translated::by_masquerade()] {
        let _run = translated.scene.inject("error --sqlstate 57P01");
        for connection in &translated.connections {
            assert!(matches!(connection.read(), Err(Failure::Server { .. })));
        }
    }
}
