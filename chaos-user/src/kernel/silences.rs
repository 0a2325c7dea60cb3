//! Finds the connections that have been silent for a fault's `idle_for`. They send no packet that
//! could trip it.

use std::collections::BTreeMap;
use std::time::Duration;

use chaos_ebpf::DATABASE;

use super::connections::Connections;
use super::tracked::Opening;

/// Bounds the work of looking, and is more than the kernel's coarse clock lags.
const LEAST_BETWEEN_LOOKS: Duration = Duration::from_millis(20);

/// By fault: its `idle_for`, and when a connection can next have been silent for so long.
#[derive(Default)]
pub struct Silences(BTreeMap<usize, (Duration, Duration)>);

impl Silences {
    pub fn watch(&mut self, fault: usize, idle_for: Duration) {
        self.0.insert(fault, (idle_for, Duration::ZERO));
    }

    pub fn cancel(&mut self, faults: &[usize]) {
        self.0.retain(|fault, _| !faults.contains(fault));
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.0.values().map(|&(_, due)| due).min()
    }

    /// Each with its fault. The kernel checks again, since a packet may come meanwhile.
    pub fn take_due<'a>(
        &mut self,
        connections: &'a Connections,
        now: Duration,
    ) -> Vec<(usize, Vec<&'a Opening>)> {
        let due = self.0.iter_mut().filter(|(_, (_, due))| *due <= now);
        let look = |(&fault, (idle_for, due)): (&usize, &mut (Duration, Duration))| {
            let (mut silent, mut next) = (Vec::new(), now + *idle_for);
            for connection in connections.in_order(|it| it.chosen && it.service == DATABASE) {
                match connections
                    .last_packet(connection.cookie)
                    .map(|it| it + *idle_for)
                {
                    Some(end) if end + LEAST_BETWEEN_LOOKS <= now => silent.push(connection),
                    Some(end) => next = next.min(end),
                    None => {}
                }
            }
            *due = next.max(now) + LEAST_BETWEEN_LOOKS;
            (fault, silent)
        };
        due.map(look).collect()
    }
}
