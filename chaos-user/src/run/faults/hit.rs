//! Records a hit that pgchaos made itself, and not the kernel.

use std::net::SocketAddr;

use super::Context;
use crate::history::Event;
use crate::kernel::ConnectionSnapshot;

/// What one hit landed on.
#[derive(Default)]
pub struct HitSubject {
    pub name: String,
    /// `name` is no agent's.
    pub is_outside: bool,
    pub connection: Option<u64>,
    pub ends: Option<(SocketAddr, SocketAddr)>,
    pub pids: Vec<u32>,
}

impl HitSubject {
    pub fn outside(name: &str) -> Self {
        Self {
            name: name.into(),
            is_outside: true,
            ..Self::default()
        }
    }

    pub fn connection(cx: &Context, connection: &ConnectionSnapshot) -> Self {
        Self {
            name: cx.agents.name(connection.agent),
            connection: Some(connection.cookie),
            ends: Some((connection.client, connection.server)),
            ..Self::default()
        }
    }

    pub fn record_hit(self, cx: &mut Context, fault: usize, firing: u32) {
        cx.log.record(Event::Hit {
            fault,
            kind: cx.plan.faults[fault].kind.name().into(),
            service: cx.plan.faults[fault].service.clone(),
            firing,
            agent: self.name,
            outside: self.is_outside,
            connection: self.connection,
            client: self.ends.map(|(client, _)| client),
            server: self.ends.map(|(_, server)| server),
            pids: self.pids,
            statement: None,
            outcome: None,
            commit: None,
        });
    }
}
