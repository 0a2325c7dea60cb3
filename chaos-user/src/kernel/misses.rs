//! What to tell the user when a trigger may have missed a match on a connection that it can read.
//!
//! A miss is a doubt when pgchaos lost what it had seen, unless the fault then fired as often as it
//! was to. It is a note when it follows from a stated limit, such as what ran before pgchaos attached.

use chaos_ebpf::wire::{Flags, normal_forms};
use chaos_ebpf::{Directions, Event, MAX_NAMES, UprobeSite};

use super::connections::Connections;
use super::notice::Notice;
use super::rules::Rules;
use crate::experiment::{Fault, When};
use crate::faults::matchers::{is_framed, mask, waits_for_reply};
use crate::faults::spares_trigger;

/// Each connection reports its first, and an agent may have hundreds.
const MOST_CALLS_NAMED: usize = 5;

#[derive(Default)]
pub struct Misses {
    /// Doubts that fall away if these faults, a bit each, use up their `times`.
    pending: Vec<(u32, String)>,
    calls: Vec<String>,
}

impl Misses {
    pub fn note(
        &mut self,
        event: &Event,
        statement: Option<String>,
        agent: &str,
        faults: &[Fault],
        connections: &mut Connections,
    ) -> Vec<Notice> {
        let is_request = event.packet.direction == Directions::REQUEST;
        let affected = |flag: Flags, is: &dyn Fn(&Fault) -> bool| {
            let rules = event.rules & mask(faults, |fault| is_framed(fault) && is(fault));
            Some(rules).filter(|&rules| rules != 0 && event.missed.has(flag))
        };
        let unseen = affected(Flags::BLIND, &|fault| {
            fault.trigger.matcher.is_some() || is_commit(fault)
        });
        let lost = affected(Flags::LOST, &|fault| {
            // Probes in the agent read a reply only for the rules that let it pass.
            is_request
                || waits_for_reply(fault)
                    && (event.site != UprobeSite::AGENT || spares_trigger(fault))
        });
        let notes = [
            affected(Flags::SEEKING, &|_| is_request).map(|_| format!(
                "pgchaos joined a connection of {agent} in the middle of a request, which no trigger saw"
            )),
            affected(Flags::STATUS_UNKNOWN, &is_commit).map(|_| format!(
                "a commit trigger let a statement of {agent} pass that may have been in autocommit: on a connection opened before the run, through a relay or to another host, \
                 pgchaos knows that only from the first reply on. Start the agent after pgchaos, or put a `reset` first"
            )),
            affected(Flags::UNSEEN_TRANSACTION, &is_commit).map(|_| format!(
                "{agent} ran COMMIT PREPARED for a transaction whose statements pgchaos did not see, so no matcher could pick it. Match \"commit prepared\" instead"
            )),
            affected(Flags::UNDECIDED, &|_| true).map(|_| format!(
                "a match on a new connection of {agent} passed before pgchaos had found out whose connection it was. Aim at a cgroup, or have pgchaos start the agent"
            )),
        ];
        let may_write = affected(Flags::MAY_WRITE, &|fault| {
            is_commit(fault) && fault.trigger.matcher.is_none()
        });

        let mut notices = Vec::from_iter(notes.into_iter().flatten().map(Notice::Note));
        notices.extend(may_write.and_then(|_| self.note_call(statement)));
        if let Some(rules) = unseen {
            // The kernel's tables begin to forget somewhat before they are full.
            let names = connections.totals().map_or(u64::MAX, |totals| totals.names);
            notices.push(if names > u64::from(MAX_NAMES / 2) {
                self.doubt_unless_done(rules, faults, format!(
                    "{agent} runs prepared statements whose text pgchaos may have forgotten, so a trigger may have missed a match: its table holds {MAX_NAMES} for all connections together. \
                     Aim at fewer connections, or make the driver's cache of statements smaller"
                ))
            } else if connections.opening(event.cookie).is_some_and(|it| it.reports_close) {
                Notice::Note(format!(
                    "{agent} runs statements by names that it did not prepare on the same connection, as it can behind a pooler, so triggers cannot see their text"
                ))
            } else {
                Notice::Note(format!(
                    "{agent} runs statements that it prepared before pgchaos attached, whose text triggers cannot see. \
                     Start it after pgchaos, or put a `reset` first so that it prepares them again"
                ))
            });
        }
        if let Some(rules) = lost {
            connections.note_if_unread(event.cookie);
            notices.push(self.doubt_unless_done(rules, faults, format!(
                "the parser lost its place on a connection of {agent} for a while, so a trigger may have missed a match. \
                 Run it again; if that keeps happening, use a trigger that needs no plaintext: now, connect or request"
            )));
        }
        notices
    }

    pub fn doubts(&self, rules: &Rules) -> Vec<String> {
        let stands = |missed: u32| {
            (0..rules.faults.len()).any(|it| missed >> it & 1 != 0 && rules.has_firings_left(it))
        };
        (self.pending.iter().filter(|(missed, _)| stands(*missed)))
            .map(|(_, text)| format!("a fault fired less often than its `times`, and {text}"))
            .collect()
    }

    fn doubt_unless_done(&mut self, rules: u32, faults: &[Fault], text: String) -> Notice {
        if rules & mask(faults, |fault| fault.times.is_none()) != 0 {
            return Notice::Doubt(text);
        }
        let miss = (rules, text.clone());
        if !self.pending.contains(&miss) {
            self.pending.push(miss);
        }
        Notice::Note(text)
    }

    fn note_call(&mut self, statement: Option<String>) -> Option<Notice> {
        // A normal form has no literals.
        let form = statement.and_then(|sql| normal_forms(&sql).into_iter().next());
        let query = form.map_or("a query".into(), |form| format!("`{}`", form.text));
        (self.calls.len() < MOST_CALLS_NAMED && !self.calls.contains(&query)).then(|| {
            self.calls.push(query.clone());
            Notice::Note(format!(
                "{query} ran in autocommit and calls a function, which may have written. A commit trigger counts such a query only if `sql` or `statement` names it"
            ))
        })
    }
}

fn is_commit(fault: &Fault) -> bool {
    matches!(fault.trigger.when, When::BeforeCommit | When::AfterCommit)
}
