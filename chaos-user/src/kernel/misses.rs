//! What to tell the user when a trigger may have missed a match on a connection that it can read.
//!
//! A miss is a doubt when pgchaos lost what it had seen, unless the fault then fired as often as it
//! was to. It is a note when it follows from a stated limit, such as what ran before pgchaos attached.

use chaos_ebpf::wire::{Flags, normal_forms};
use chaos_ebpf::{Directions, Event, MAX_NAMES, UprobeSite};

use super::injector::Injector;
use super::notice::Notice;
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

impl Injector {
    pub(super) fn note_misses(&mut self, event: &Event, statement: Option<&str>, agent: &str) {
        let is_request = event.packet.direction == Directions::REQUEST;
        let affected = |flag: Flags, is: &dyn Fn(&Fault) -> bool| {
            let rules = event.rules & mask(&self.faults, |fault| is_framed(fault) && is(fault));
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

        self.notices
            .extend(notes.into_iter().flatten().map(Notice::Note));
        if may_write.is_some() {
            self.note_call(statement);
        }
        if let Some(rules) = unseen {
            self.note_unseen_statement(rules, event.cookie, agent);
        }
        if let Some(rules) = lost {
            self.note_if_unread(event.cookie);
            self.doubt_unless_done(rules, format!(
                "the parser lost its place on a connection of {agent} for a while, so a trigger may have missed a match. \
                 Run it again; if that keeps happening, use a trigger that needs no plaintext: now, connect or request"
            ));
        }
    }

    /// The doubts about faults that have not used up their `times`. Call it when they have ended.
    pub fn doubts_of_misses(&self) -> Vec<String> {
        let has_firings_left = |index: usize| {
            let counts = self.maps.rule_counts.get(&(index as u32), 0);
            counts.map_or(true, |counts| counts.0.firings < self.rules[index].times)
        };
        let stands = |rules: u32| {
            (0..self.faults.len()).any(|index| rules >> index & 1 != 0 && has_firings_left(index))
        };
        let pending = self.misses.pending.iter();
        pending
            .filter(|(rules, _)| stands(*rules))
            .map(|(_, text)| format!("a fault fired less often than its `times`, and {text}"))
            .collect()
    }

    fn doubt_unless_done(&mut self, rules: u32, text: String) {
        if rules & mask(&self.faults, |fault| fault.times.is_none()) != 0 {
            return self.notices.push(Notice::Doubt(text));
        }
        self.notices.push(Notice::Note(text.clone()));
        let miss = (rules, text);
        if !self.misses.pending.contains(&miss) {
            self.misses.pending.push(miss);
        }
    }

    fn note_unseen_statement(&mut self, rules: u32, cookie: u64, agent: &str) {
        // The kernel's tables begin to forget somewhat before they are full.
        let may_have_forgotten =
            (self.totals().ok()).is_none_or(|totals| totals.names > u64::from(MAX_NAMES / 2));
        let was_seen_opening = self.tracked.get(&cookie).is_some_and(|it| it.reports_close);
        if may_have_forgotten {
            self.doubt_unless_done(rules, format!(
                "{agent} runs prepared statements whose text pgchaos may have forgotten, so a trigger may have missed a match: its table holds {MAX_NAMES} for all connections together. \
                 Aim at fewer connections, or make the driver's cache of statements smaller"
            ));
        } else if was_seen_opening {
            self.notices.push(Notice::Note(format!(
                "{agent} runs statements by names that it did not prepare on the same connection, as it can behind a pooler, so triggers cannot see their text"
            )));
        } else {
            self.notices.push(Notice::Note(format!(
                "{agent} runs statements that it prepared before pgchaos attached, whose text triggers cannot see. \
                 Start it after pgchaos, or put a `reset` first so that it prepares them again"
            )));
        }
    }

    fn note_call(&mut self, statement: Option<&str>) {
        // A normal form has no literals.
        let form = statement.and_then(|sql| normal_forms(sql).into_iter().next());
        let query = form.map_or("a query".into(), |form| format!("`{}`", form.text));
        let calls = &mut self.misses.calls;
        if calls.len() < MOST_CALLS_NAMED && !calls.contains(&query) {
            self.notices.push(Notice::Note(format!(
                "{query} ran in autocommit and calls a function, which may have written. A commit trigger counts such a query only if `sql` or `statement` names it"
            )));
            calls.push(query);
        }
    }
}

fn is_commit(fault: &Fault) -> bool {
    matches!(fault.trigger.when, When::BeforeCommit | When::AfterCommit)
}
