//! A connection with one end gone and the other kept in the dark.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::network::Network;
use crate::faults::Forgery;
use crate::target::{Namespace, Route};

/// All that another process needs to reset what remains. It is stored in the undo journal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HalfCut {
    pub(super) namespace: u64,
    pub(super) route: Route,
    pub(super) resets: Vec<Forgery>,
}

impl HalfCut {
    pub fn finish(&self) -> Result<()> {
        // A namespace that is gone has taken the route to the other end with it.
        let Some(namespace) = Namespace::all()
            .into_iter()
            .find(|found| found.inode() == self.namespace)
        else {
            return Ok(());
        };
        let network = Network::open(namespace)?;
        let sent = network.send(&self.route, &self.resets);
        sent.with_context(|| format!("cannot reset the connection from {}", self.route.client))
    }
}
