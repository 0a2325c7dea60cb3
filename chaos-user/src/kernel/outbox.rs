//! The segments of many connections, sent together. Most of a sweep's time is the kernel's, in
//! carrying them, and that work spreads over the cores.

use std::rc::Rc;

use super::forge::Forge;
use super::network::Network;
use super::tracked::Tracked;
use crate::faults::Forgery;
use crate::target::{Route, in_parts};

/// One system call takes 1,024 segments at most.
const CONNECTIONS_A_CALL: usize = 64;

#[derive(Default)]
pub struct Outbox(Vec<(Rc<Network>, Route, Vec<Forgery>)>);

type Parcel<'a> = (&'a Forge, &'a Route, &'a [Forgery]);

impl Outbox {
    pub fn add(&mut self, connection: &Tracked, forgeries: Vec<Forgery>) {
        self.0
            .push((connection.network.clone(), connection.route, forgeries));
    }

    /// Failures are not told: the caller checks on each connection afterwards.
    pub fn flush(&mut self) {
        let parcels: Vec<Parcel> = (self.0.iter())
            .filter_map(|(network, route, forgeries)| {
                Some((network.forge(route)?, route, &forgeries[..]))
            })
            .collect();
        in_parts(&parcels, |parcels| {
            let by_socket = parcels.chunk_by(|one, next| std::ptr::eq(one.0, next.0));
            by_socket
                .flat_map(|parcels| parcels.chunks(CONNECTIONS_A_CALL))
                .for_each(send);
        });
        self.0.clear();
    }
}

fn send(parcels: &[Parcel]) {
    let segments = parcels
        .iter()
        .flat_map(|&(_, route, forgeries)| forgeries.iter().map(move |forgery| (route, forgery)));
    if let Err(error) = parcels[0].0.send(segments) {
        tracing::debug!(%error, "cannot send a batch of segments");
    }
}
