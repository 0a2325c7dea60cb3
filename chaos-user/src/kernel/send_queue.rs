//! The segments of many connections, sent together. Most of a sweep's time is the kernel's, in
//! carrying them, and that work spreads over the cores.

use std::rc::Rc;

use super::network::Network;
use super::raw_socket::RawSocket;
use super::tracked::Tracked;
use crate::faults::ForgedSegment;
use crate::target::{Route, in_parts};

/// One system call takes 1,024 segments at most.
const CONNECTIONS_A_CALL: usize = 64;

#[derive(Default)]
pub struct SendQueue(Vec<(Rc<Network>, Route, Vec<ForgedSegment>)>);

type Burst<'a> = (&'a RawSocket, &'a Route, &'a [ForgedSegment]);

impl SendQueue {
    pub fn add(&mut self, to: &Tracked, segments: Vec<ForgedSegment>) {
        self.0.push((to.network.clone(), to.route, segments));
    }

    /// Failures are not reported: the caller checks on each connection afterwards.
    pub fn flush(&mut self) {
        let bursts: Vec<Burst> = (self.0.iter())
            .filter_map(|(network, route, segments)| {
                Some((network.raw_socket(route)?, route, &segments[..]))
            })
            .collect();
        in_parts(&bursts, |bursts| {
            for same_socket in bursts.chunk_by(|one, next| std::ptr::eq(one.0, next.0)) {
                same_socket.chunks(CONNECTIONS_A_CALL).for_each(send);
            }
        });
        self.0.clear();
    }
}

fn send(bursts: &[Burst]) {
    let segments = (bursts.iter()).flat_map(|&(_, route, all)| std::iter::repeat(route).zip(all));
    if let Err(error) = bursts[0].0.send(segments) {
        tracing::debug!(%error, "cannot send a batch of segments");
    }
}
