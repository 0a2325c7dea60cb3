//! What the kernel stage tells the run. Times are on [`super::now`]'s clock.

use std::net::SocketAddr;
use std::time::Duration;

use crate::experiment::ServiceId;
use crate::history::HitCommit;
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
    /// A fault took effect, and its follow-up is done.
    Hit(Hit),
    Note(String),
    /// Evidence was lost.
    Doubt(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Opened {
        existing: bool,
        client: SocketAddr,
        server: SocketAddr,
    },
    Closed,
    /// A fault took hold of the connection; `busy` unless it had been sitting idle, and
    /// `awaiting` if a request was outstanding.
    Struck {
        busy: bool,
        awaiting: bool,
    },
    /// The agent closed its descriptor for a connection that a fault had taken hold of.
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
    pub client: SocketAddr,
    pub server: SocketAddr,
    pub at: Duration,
    /// The start of the statement that tripped the fault, literals and all.
    pub statement: Option<String>,
    /// The reply was withheld unread, so the statement may have failed.
    pub outcome_unknown: bool,
    pub commit: Option<HitCommit>,
}

impl Hit {
    pub(super) fn on(
        connection: &super::tracked::Tracked,
        fault: usize,
        counted: u64,
        at: Duration,
    ) -> Self {
        let route = connection.route;
        Self {
            fault,
            counted,
            agent: connection.agent,
            connection: connection.cookie,
            client: route.client,
            server: route.server,
            at,
            statement: None,
            outcome_unknown: false,
            commit: None,
        }
    }
}
