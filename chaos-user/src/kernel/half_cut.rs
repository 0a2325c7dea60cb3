//! A connection that may have lost one end while the other knows nothing.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::network::Network;
use super::tracked::Tracked;
use crate::faults::{Cut, Forgery};
use crate::target::{Namespace, Route};

/// All that another process needs to reset what remains. It is stored in the undo journal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HalfCut {
    namespace: u64,
    route: Route,
    pub(super) resets: Vec<Forgery>,
}

impl HalfCut {
    /// With resets for both ends, since pgchaos may die before it has ended the first.
    pub(super) fn of(connection: &Tracked, cut: &Cut) -> Self {
        let mut resets = cut.resets_for_server();
        resets.push(cut.reset_for_agent());
        Self {
            namespace: connection.network.namespace.inode(),
            route: connection.route,
            resets,
        }
    }
}

/// Resets what remains of each. An end that is gone, or has moved on, ignores its reset.
pub fn finish(half_cuts: &[HalfCut]) -> Result<()> {
    // A namespace that is gone has taken the route to the other end with it.
    for namespace in Namespace::all() {
        let inode = namespace.inode();
        let within: Vec<_> = half_cuts
            .iter()
            .filter(|it| it.namespace == inode)
            .collect();
        if within.is_empty() {
            continue;
        }
        let network = Network::open(namespace)?;
        for HalfCut { route, resets, .. } in within {
            let sent = network.send(route, resets);
            sent.with_context(|| format!("cannot reset the connection from {}", route.client))?;
        }
    }
    Ok(())
}
