//! What the cycles of one lane share: a network namespace, and two servers in it.

use pgchaos_tests::{Namespace, Postgres, PostgresOptions};

use crate::plan::Server;
use crate::worker::SCHEMA;

/// The namespace translates this to the servers' address.
pub const PUBLISHED: &str = "127.0.0.9";

pub struct Lane {
    plain: Postgres,
    tls: Postgres,
    pub network: Namespace,
}

impl Lane {
    pub fn create() -> Self {
        let network = Namespace::create();
        network.add_nat_rule(
            "output",
            &format!("ip daddr {PUBLISHED} dnat ip to 127.0.0.1"),
        );
        // With an address of their own, they never clash with a direct one, and so keep their ports.
        network.add_nat_rule(
            "postrouting",
            &format!("ct status dnat snat ip to {PUBLISHED}"),
        );
        let [plain, tls] = [false, true].map(|tls| {
            let postgres = Postgres::start_with(&PostgresOptions {
                tls,
                namespace: Some(&network),
                ..Default::default()
            });
            postgres.sql(SCHEMA);
            postgres
        });
        Self {
            plain,
            tls,
            network,
        }
    }

    /// Beside a disposable server, the bystander uses the plain one.
    pub fn postgres(&self, server: Server) -> &Postgres {
        match server {
            Server::Tls => &self.tls,
            Server::Plain | Server::Disposable => &self.plain,
        }
    }
}
