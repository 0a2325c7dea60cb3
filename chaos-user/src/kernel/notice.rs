//! What the kernel stage tells the run. Times are on [`super::now`]'s clock.

use std::time::Duration;

use chaos_ebpf::wire::Committer;
use chaos_ebpf::{Event, UprobeSite};

use super::tracked::Opening;
use crate::experiment::{ServiceId, When};
use crate::history::{Ends, HitCommit};
use crate::target::AgentId;

#[derive(Clone, Debug)]
pub enum Notice {
    Activity {
        agent: AgentId,
        service: ServiceId,
        connection: u64,
        at: Duration,
        what: Activity,
    },
    /// A fault took effect, and user space has done its part.
    Hit(Hit),
    /// The connection waits for an act on the server, and then for [`super::Injector::resume`].
    Paused(Hit),
    Note(String),
    /// Evidence was lost.
    Doubt(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Activity {
    Opened {
        existing: bool,
        ends: Ends,
    },
    Closed,
    /// A fault hit the connection; `busy` unless it had been sitting idle, and
    /// `awaiting` if a request was outstanding.
    Struck {
        busy: bool,
        awaiting: bool,
    },
    /// The agent closed its descriptor for a connection that a fault had hit.
    Released,
    Tried,
    Answered,
}

#[derive(Clone, Debug)]
pub struct Hit {
    pub fault: usize,
    /// The kernel's number for the firing, where it counts them.
    pub counted: u64,
    pub agent: AgentId,
    pub connection: u64,
    pub ends: Ends,
    pub at: Duration,
    /// The start of the statement that tripped the fault, literals and all.
    pub statement: Option<String>,
    /// The reply was withheld unread, so the statement may have failed.
    pub outcome_unknown: bool,
    pub commit: Option<HitCommit>,
}

impl Hit {
    pub(super) fn of_firing(on: &Opening, event: &Event, when: When, sql: Option<String>) -> Self {
        let at = Duration::from_nanos(event.at);
        Self {
            statement: sql,
            outcome_unknown: event.encrypted != 0
                && event.site == UprobeSite::AGENT
                && matches!(when, When::AfterStatement | When::AfterCommit),
            commit: match event.committer {
                Committer::EXPLICIT => Some(HitCommit::Explicit),
                Committer::IMPLICIT => Some(HitCommit::Implicit),
                _ => None,
            },
            ..Self::on(on, event.rule.into(), event.firing, at)
        }
    }

    pub(super) fn on(connection: &Opening, fault: usize, counted: u64, at: Duration) -> Self {
        Self {
            fault,
            counted,
            agent: connection.agent,
            connection: connection.cookie,
            ends: connection.ends.clone(),
            at,
            statement: None,
            outcome_unknown: false,
            commit: None,
        }
    }
}
