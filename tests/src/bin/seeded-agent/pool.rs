//! Two connections, used in turn.

use std::collections::VecDeque;
use std::env;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use pgchaos_tests::client::{Client, Login};
use pgchaos_tests::{Answer, Failure};

use crate::Bug;

const SIZE: usize = 2;
const DEADLINE: Duration = Duration::from_secs(1);
const FOR_EVER: Duration = Duration::from_secs(3600);

pub struct Pool {
    bug: Option<Bug>,
    /// A slot is empty until it is needed.
    slots: VecDeque<Option<Connection>>,
    put_aside: Vec<Connection>,
}

pub struct Connection {
    client: Client,
    deadline: Duration,
}

impl Pool {
    pub fn new(bug: Option<Bug>) -> Self {
        let slots = (0..SIZE).map(|_| None).collect();
        Self {
            bug,
            slots,
            put_aside: Vec::new(),
        }
    }

    pub fn with(
        &mut self,
        work: impl FnOnce(&mut Connection) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let Some(slot) = self.slots.pop_front() else {
            std::thread::sleep(FOR_EVER);
            return Err(Failure::Silence);
        };
        let opened = slot.map_or_else(|| self.connect(), Ok);
        let mut connection = opened.inspect_err(|_| self.slots.push_back(None))?;
        let outcome = work(&mut connection);
        match (&outcome, self.bug) {
            (Ok(()), _) => self.slots.push_back(Some(connection)),
            (Err(_), Some(Bug::PoolExhaustion)) => {}
            (Err(Failure::Silence), Some(Bug::LeakedTransaction)) => {
                self.put_aside.push(connection);
                self.slots.push_back(None);
            }
            (Err(_), _) => self.slots.push_back(None),
        }
        outcome
    }

    fn connect(&self) -> Result<Connection, Failure> {
        let variable = |name| env::var(name).expect(name);
        let server = SocketAddr::from((Ipv4Addr::LOCALHOST, variable("PGPORT").parse().unwrap()));
        let login = Login {
            user: variable("PGUSER"),
            password: env::var("PGPASSWORD").unwrap_or_default(),
            database: variable("PGDATABASE"),
        };
        let mut connection = Connection {
            client: Client::connect(&server.into(), &login, 2 * DEADLINE)?,
            deadline: if self.bug == Some(Bug::HungAgent) {
                FOR_EVER
            } else {
                DEADLINE
            },
        };
        if !matches!(self.bug, Some(Bug::OrphanedLock | Bug::LeakedTransaction)) {
            connection.query("set idle_in_transaction_session_timeout = '700ms'")?;
        }
        Ok(connection)
    }
}

impl Connection {
    pub fn query(&mut self, sql: &str) -> Answer {
        self.client.send(sql)?;
        self.client.read(self.deadline)
    }
}
