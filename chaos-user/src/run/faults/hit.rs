//! Records a hit.

use std::net::SocketAddr;
use std::time::Duration;

use super::Context;
use crate::history::{Event, HitOutcome};
use crate::kernel::{ConnectionSnapshot, Hit, now};
use crate::observe::mask_literals;

/// What one hit landed on.
#[derive(Default)]
pub struct HitSubject {
    pub name: String,
    /// `name` is no agent's.
    pub is_outside: bool,
    pub connection: Option<u64>,
    pub ends: Option<(SocketAddr, SocketAddr)>,
    pub pids: Vec<u32>,
    /// The kernel's account, if this connection tripped the fault.
    pub tripped: Option<Hit>,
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

    pub fn tripped(cx: &Context, hit: Hit) -> Self {
        Self {
            name: cx.agents.name(hit.agent),
            connection: Some(hit.connection),
            ends: Some((hit.client, hit.server)),
            tripped: Some(hit),
            ..Self::default()
        }
    }

    pub fn record_hit(self, cx: &mut Context, fault: usize, firing: u32) {
        self.record_hit_at(cx, fault, firing, now());
    }

    pub fn record_hit_at(self, cx: &mut Context, fault: usize, firing: u32, at: Duration) {
        let tripped = self.tripped.as_ref();
        let statement = tripped.and_then(|it| it.statement.as_deref());
        let statement = statement.map(|sql| match cx.plan.show_literals {
            true => cx.log.scrubbed(sql),
            false => mask_literals(sql),
        });
        cx.log.record_at(
            at,
            Event::Hit {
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
                statement,
                outcome: tripped.and_then(|it| it.outcome_unknown.then_some(HitOutcome::Unknown)),
                commit: tripped.and_then(|it| it.commit),
            },
        );
    }
}
