//! Records a hit.

use std::time::Duration;

use super::Context;
use crate::history::{Ends, Event, HitOutcome};
use crate::kernel::{ConnectionSnapshot, Hit, now};
use crate::observe::mask_literals;

/// What one hit landed on.
#[derive(Default)]
pub struct HitSubject {
    pub name: String,
    /// `name` is no agent's.
    pub is_outside: bool,
    pub connection: Option<u64>,
    pub ends: Option<Ends>,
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
            ends: Some(connection.ends.clone()),
            ..Self::default()
        }
    }

    pub fn tripped(cx: &Context, hit: Hit) -> Self {
        Self {
            name: cx.agents.name(hit.agent),
            connection: Some(hit.connection),
            ends: Some(hit.ends.clone()),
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
        let (client, server, unix_socket) = self.ends.map(Ends::into_fields).unwrap_or_default();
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
                client,
                server,
                unix_socket,
                pids: self.pids,
                statement,
                outcome: tripped.and_then(|it| it.outcome_unknown.then_some(HitOutcome::Unknown)),
                commit: tripped.and_then(|it| it.commit),
            },
        );
    }
}
