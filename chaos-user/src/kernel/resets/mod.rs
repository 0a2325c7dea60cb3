//! Resets what remains of the connections in a journal, and confirms that with their servers.

mod answers;
mod checks;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow};

use self::checks::AgentsEnd;
pub use self::checks::{Checks, Unconfirmed};
use super::half_open::HalfOpen;
use super::network::Network;
use super::now;
use super::undo_entry::UndoEntry;
use crate::faults::Side;
use crate::target::Namespace;

/// An end that is gone, or has moved on, ignores its reset. One failure stops no other reset.
#[derive(Default)]
pub struct Resets {
    /// By the namespace's inode; `None` for one that is gone.
    networks: HashMap<u64, Option<Rc<Network>>>,
    /// Each with the index of its entry.
    checks: Checks<usize>,
    outcomes: Vec<Result<()>>,
}

impl Resets {
    pub fn send<'a>(entries: impl IntoIterator<Item = &'a UndoEntry>) -> Self {
        let mut resets = Self::default();
        for (index, entry) in entries.into_iter().enumerate() {
            let outcome = entry.half_opens().and_then(|half_opens| {
                let sent = half_opens.into_iter().map(|it| resets.send_one(it, index));
                Vec::from_iter(sent).into_iter().collect()
            });
            resets.outcomes.push(outcome);
        }
        resets.poll();
        resets
    }

    /// Blocks for up to 2 s. Gives an outcome for each entry, in their order.
    pub fn confirm(mut self) -> Vec<Result<()>> {
        while let Some(due) = self.checks.next_due() {
            std::thread::sleep(due.saturating_sub(now()));
            self.poll();
        }
        self.outcomes
    }

    fn send_one(&mut self, half_open: HalfOpen, entry: usize) -> Result<()> {
        let client = half_open.route.client;
        let cannot = || format!("cannot reset the connection from {client}");
        // A namespace that is gone has taken the route to the other end with it.
        let Some(network) = self.network(half_open.namespace).with_context(cannot)? else {
            return Ok(());
        };
        let sent = send_first(&network, &half_open).with_context(cannot);
        self.checks.add(network, half_open, now(), entry);
        sent
    }

    fn network(&mut self, inode: u64) -> Result<Option<Rc<Network>>> {
        if let Some(known) = self.networks.get(&inode) {
            return Ok(known.clone());
        }
        let network = Namespace::find(inode)?.map(Network::open).transpose()?;
        let network = network.map(Rc::new);
        self.networks.insert(inode, network.clone());
        Ok(network)
    }

    fn poll(&mut self) {
        for (tag, route, outcome) in self.checks.poll(now()) {
            if let Some(why) = outcome.err().filter(|why| *why != Unconfirmed::FellSilent) {
                self.outcomes[tag] = Err(anyhow!(left_open(route.server, &[route.client], &why)));
            }
        }
    }
}

/// Resets both ends if the agent's remains. A server's end that is left alone is its check's to reset.
pub fn send_first(network: &Network, half_open: &HalfOpen) -> std::io::Result<()> {
    if let Ok(AgentsEnd::Gone | AgentsEnd::AnotherRuns) = AgentsEnd::of(network, half_open) {
        return Ok(());
    }
    let send = |side| {
        let resets = Vec::from_iter(half_open.resets_for(side).cloned());
        network.send(&half_open.route, &resets)
    };
    let _its_check_tries_again = send(Side::Server);
    send(Side::Agent)
}

/// Tells the user of connections that a server may still have, and how to end them.
pub fn left_open(server: SocketAddr, clients: &[SocketAddr], why: &Unconfirmed) -> String {
    const MOST_NAMED: usize = 8;
    let named = clients.iter().take(MOST_NAMED).map(ToString::to_string);
    let mut named = Vec::from_iter(named).join(", ");
    if clients.len() > MOST_NAMED {
        named += &format!(" and {} more", clients.len() - MOST_NAMED);
    }
    let plural = if clients.len() == 1 { "" } else { "s" };
    format!(
        "the server {server} may still have the connection{plural} from {named}, locks included: {why}. On Postgres, find such backends in pg_stat_activity and end them with pg_terminate_backend"
    )
}
