//! Reaches the connections that are open already, and may send no packet to trip a rule.

use chaos_ebpf::{Control, DATABASE, mix};

use super::injector::Injector;
use super::notice::Notice;
use super::now;
use super::tracked::Tracked;

/// The most work between two turns of the run's loop, which must renew the lease on time.
const PROBES_A_TURN: usize = 1024;

/// A sweep of fewer is over sooner if each connection is seen through by itself.
const LEAST_IN_A_BATCH: usize = 128;

impl Injector {
    /// Ends the connections that this round picks.
    pub fn sweep(&mut self, fault: usize, round: u32) {
        let order = Control::Cut { rule: fault as u8 };
        let picked = self.pick(fault, round).into_iter();
        self.to_sweep
            .extend(picked.map(|cookie| (cookie, fault, order)));
    }

    /// The open connections that the fault is to end, in the order of their opening.
    pub fn pick(&self, fault: usize, round: u32) -> Vec<u64> {
        let rule = &self.rules[fault];
        let takes = |connection: &&Tracked| {
            connection.chosen
                && self.is_on(fault, connection.service)
                && (rule.born_from..rule.born_before).contains(&(connection.born.as_nanos() as u64))
                && rule
                    .probability
                    .comes_up(mix(rule.seed, round.into()), connection.ordinal)
        };
        let mut picked: Vec<&Tracked> = self.tracked.values().filter(takes).collect();
        picked.sort_by_key(|connection| connection.ordinal);
        picked.iter().map(|connection| connection.cookie).collect()
    }

    /// Has the kernel try an `idle` rule on each connection.
    pub(super) fn look_for_idle(&mut self, fault: usize) {
        let mut chosen: Vec<&Tracked> = self
            .tracked
            .values()
            .filter(|connection| connection.chosen && connection.service == DATABASE)
            .collect();
        chosen.sort_by_key(|connection| connection.ordinal);
        let began = now();
        for connection in chosen {
            let said = if connection.reports_close {
                Some(false)
            } else {
                self.taps.server_says_idle(connection.route, began)
            };
            if said.is_none() {
                self.notices.push(Notice::Note(
                    "some connections were open before the run, to a server that is not on this host: `idle` knows them only from their next reply on".into(),
                ));
            }
            let order = Control::TripIfIdle {
                rule: fault as u8,
                server_says_idle: said == Some(true),
            };
            self.to_sweep.push_back((connection.cookie, fault, order));
        }
    }

    /// Whether some connections that were picked have yet to be got to. Chores can wait for that.
    pub fn is_sweeping(&self) -> bool {
        !self.to_sweep.is_empty()
    }

    pub(super) fn send_probes(&mut self) {
        let in_batch = self.to_sweep.len() >= LEAST_IN_A_BATCH;
        for (cookie, fault, order) in self
            .to_sweep
            .drain(..self.to_sweep.len().min(PROBES_A_TURN))
        {
            let Some(connection) = self.tracked.get(&cookie) else {
                continue;
            };
            if let Control::Cut { .. } = order {
                match in_batch {
                    true => self.cuts.order_in_batch(connection, fault),
                    false => self.cuts.order(connection, fault, now()),
                }
            } else if let Err(error) = connection.probe(order, self.token) {
                self.notices.push(Notice::Doubt(format!(
                    "an idle connection could not be reached: {error}"
                )));
            }
        }
        self.cuts.flush();
    }
}
