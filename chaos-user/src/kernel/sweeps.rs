//! Reaches the connections that are open already, and may send no packet to trip a rule.

use std::collections::VecDeque;

use chaos_ebpf::{Control, Joined, mix};

use super::connections::Connections;
use super::cuts::Cuts;
use super::notice::Notice;
use super::now;
use super::programs::Programs;
use super::rules::Rules;
use super::tracked::Opening;
use super::unix::{self, is_unix};
use super::uprobes::LocalServers;

/// The most work between two turns of the run's loop, which must renew the lease on time.
const CONNECTIONS_A_TURN: usize = 1024;

/// A sweep of fewer is over sooner if each connection is cut and checked by itself.
const LEAST_IN_A_BATCH: usize = 128;

/// The connections that have yet to get their control segment, each with its fault.
#[derive(Default)]
pub struct Sweeps(VecDeque<(u64, usize, Control)>);

pub fn pick(connections: &Connections, rules: &Rules, fault: usize, round: u32) -> Vec<u64> {
    let rule = rules.get(fault);
    let seed = mix(rule.seed, round.into());
    let picked = connections.in_order(|it| {
        it.chosen
            && rules.is_on(fault, it.service)
            && (!is_unix(it.cookie) || rules.run_settings().unix_rules >> fault & 1 != 0)
            && (rule.born_from..rule.born_before).contains(&(it.born.as_nanos() as u64))
            && rule.probability.comes_up(seed, it.ordinal)
    });
    picked.iter().map(|connection| connection.cookie).collect()
}

impl Sweeps {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn queue_cuts(&mut self, fault: usize, cookies: Vec<u64>) {
        let cut = Control::Cut { rule: fault as u8 };
        self.0.extend(cookies.iter().map(|&it| (it, fault, cut)));
    }

    /// Has the kernel try an `idle` rule on each of these connections.
    pub fn queue_idle_checks(
        &mut self,
        fault: usize,
        (openings, connections): (Vec<&Opening>, &Connections),
        servers: &mut LocalServers,
        notices: &mut Vec<Notice>,
    ) {
        let began = now();
        for connection in openings {
            let is_idle = match connections.get(connection.cookie) {
                _ if connection.reports_close => Some(false),
                Some(over_tcp) => servers.says_idle(over_tcp.route, began),
                None => (connections.entry(connection.cookie)).map(|it| it.joined == Joined::IDLE),
            };
            if is_idle.is_none() {
                notices.push(Notice::Note(
                    "some connections were open before the run, to a server that is not on this host: `idle` knows them only from their next reply on".into(),
                ));
            }
            let control = Control::TripIfIdle {
                rule: fault as u8,
                server_says_idle: is_idle == Some(true),
            };
            self.0.push_back((connection.cookie, fault, control));
        }
    }

    pub fn cancel(&mut self, faults: &[usize]) {
        self.0.retain(|(_, fault, _)| !faults.contains(fault));
    }

    pub fn send(
        &mut self,
        connections: &Connections,
        cuts: &mut Cuts,
        programs: &mut Programs,
        notices: &mut Vec<Notice>,
    ) {
        let in_batch = self.0.len() >= LEAST_IN_A_BATCH;
        for (cookie, fault, control) in self.0.drain(..self.0.len().min(CONNECTIONS_A_TURN)) {
            if is_unix(cookie) {
                let failure = unix::send_control(programs, cookie, control).err();
                notices.extend(failure.map(|error| Notice::Doubt(format!("{error:#}"))));
            }
            let Some(connection) = connections.get(cookie) else {
                continue;
            };
            match control {
                Control::Cut { .. } if in_batch => cuts.begin_in_batch(connection, fault),
                Control::Cut { .. } => cuts.begin(connection, fault, now()),
                _ => notices.extend(connection.send_control(control, cuts.token).err().map(
                    |error| {
                        Notice::Doubt(format!("an idle connection could not be reached: {error}"))
                    },
                )),
            }
        }
        cuts.flush();
    }
}
