//! Gives each statement of a recording its test, its line and its number among its occurrences.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use super::announcements::{Announcements, Sender};
use super::{Words, written_tables};
use crate::history::{Sighting, Stack, TracedStatement, TracedTransaction, Traces};
use crate::kernel::{LoggedStatement, LoggedTransaction, StatementLog};

/// Of one statement from one stack, in one test.
const MOST_ALIKE: u32 = 25;
/// A test's own query of a table is more likely to be an assertion than one of the code's.
const WEIGHT_OF_AN_OWN_READ: u32 = 4;

pub struct TestCall {
    pub test: String,
    pub during: Range<Duration>,
}

pub struct Recording<'a> {
    pub log: &'a StatementLog,
    pub statements: &'a [Sighting],
    pub announcements: &'a Announcements,
    /// The client's port of each connection, as [`Announcements::read`] takes it.
    pub ports: &'a HashMap<u64, u64>,
    /// In their order. `None` unless it is a suite.
    pub calls: Option<&'a [TestCall]>,
}

/// A logged statement, with what has been found out about it.
struct Sent<'a> {
    logged: &'a LoggedStatement,
    /// Its test's call. Work that is no suite is all one call.
    call: Option<usize>,
    sender: Option<&'a Sender>,
    numbers: TracedStatement,
}

impl Sent<'_> {
    fn is_the_tests(&self) -> bool {
        self.call.is_none() || self.sender.is_some_and(|it| it.is_the_tests)
    }
}

impl<'a> Recording<'a> {
    pub fn traces(&self) -> Traces {
        let mut sent = self.find_senders();
        self.number(&mut sent);
        let reads = self.last_reads(&sent);
        let (mut stacks, mut alike) = (HashMap::<Stack, usize>::new(), HashMap::new());
        let mut transactions = Vec::new();
        for (logged, sent) in self.log.transactions.iter().zip(&sent) {
            let of_the_code = sent.iter().filter(|it| !it.is_the_tests());
            let of_the_code = Vec::from_iter(of_the_code.filter(|it| it.numbers.ran > 0));
            let ends_in_the_code = self.ends_in_the_code(logged);
            // A transaction that wraps a class of tests spans several calls.
            for part in of_the_code.chunk_by(|one, other| one.call == other.call) {
                let call = part[0].call.unwrap_or(0);
                let steps = part.iter().filter_map(|it| {
                    let announced = it.sender.map(|it| &it.stack).filter(|it| !it.is_empty());
                    let tagged = || Vec::from_iter(it.logged.tag.as_deref().cloned());
                    let count = stacks.len();
                    let stack = stacks.entry(announced.cloned().unwrap_or_else(tagged));
                    let stack = *stack.or_insert(count);
                    let count = alike.entry((call, it.numbers.statement, stack));
                    let count: &mut u32 = count.or_default();
                    *count += 1;
                    (*count <= MOST_ALIKE).then(|| TracedStatement {
                        stack,
                        committed: it.numbers.committed.filter(|_| ends_in_the_code),
                        ..it.numbers
                    })
                });
                let steps = Vec::from_iter(steps);
                let is_left_open = !logged.is_committed && !ends_in_the_code;
                let belongs_to_the_test = |it: &Sent| match it.is_the_tests() {
                    true => it.logged.changes || it.logged.statement.is_none(),
                    false => it.logged.changes && is_left_open,
                };
                transactions.extend((!steps.is_empty()).then(|| TracedTransaction {
                    test: self.calls.map(|calls| calls[call].test.clone()),
                    steps,
                    is_interactive: logged.is_interactive,
                    is_the_tests: self.calls.is_some() && sent.iter().any(belongs_to_the_test),
                    rereads: reads.get(&call).map_or(0, |it| self.rereads(part, it)),
                }));
            }
        }
        let mut stacks = Vec::from_iter(stacks);
        stacks.sort_by_key(|&(_, place)| place);
        Traces {
            stacks: stacks.into_iter().map(|(stack, _)| stack).collect(),
            transactions,
            is_full: self.log.is_full,
        }
    }

    fn find_senders(&self) -> Vec<Vec<Sent<'a>>> {
        let words = Vec::from_iter(self.statements.iter().map(|it| Words::of(&it.text).pop()));
        let savepoint = Words::of_start("savepoint");
        let of_transaction = |transaction: &'a LoggedTransaction| {
            let port = self.ports.get(&transaction.connection).copied();
            let each = transaction.statements.iter().map(|logged| {
                let (call, words) = (
                    self.call_at(logged.sent),
                    logged.statement.map_or(&savepoint, |it| &words[it]),
                );
                let words = words.as_ref().filter(|_| call.is_some());
                Sent {
                    logged,
                    call,
                    sender: words.and_then(|it| self.announcements.sender(it, port, logged.sent)),
                    numbers: TracedStatement::default(),
                }
            });
            each.collect()
        };
        self.log.transactions.iter().map(of_transaction).collect()
    }

    fn call_at(&self, at: Duration) -> Option<usize> {
        let Some(calls) = self.calls else {
            return Some(0);
        };
        let place = calls.partition_point(|it| it.during.end <= at);
        calls.get(place)?.during.contains(&at).then_some(place)
    }

    /// As a trigger would count them, the test's own included.
    fn number(&self, sent: &mut [Vec<Sent>]) {
        let mut counts: HashMap<(usize, usize), [u32; 3]> = HashMap::new();
        let mut all = Vec::from_iter(sent.iter_mut().flatten());
        all.sort_by_key(|it| it.logged.sent);
        for one in all {
            if let Some(key) = one.call.zip(one.logged.statement) {
                let ([sent, ran, _], has_run) = (counts.entry(key).or_default(), one.logged.rows);
                (*sent, *ran) = (*sent + 1, *ran + u32::from(has_run.is_some()));
                (one.numbers.statement, one.numbers.sent) = (key.1, *sent);
                one.numbers.ran = has_run.map_or(0, |_| *ran);
            }
        }
        let transactions = self.log.transactions.iter().zip(sent);
        let mut committed = Vec::from_iter(transactions.filter(|(it, _)| it.is_committed));
        committed.sort_by_key(|(it, _)| it.ended);
        for (transaction, sent) in committed {
            let (call, mut own) = (
                transaction.ended.and_then(|at| self.call_at(at)),
                HashMap::new(),
            );
            for one in sent.iter_mut().filter(|it| it.numbers.ran > 0) {
                one.numbers.committed = call.map(|call| {
                    *own.entry(one.numbers.statement).or_insert_with(|| {
                        let [.., commits] =
                            counts.entry((call, one.numbers.statement)).or_default();
                        *commits += 1;
                        *commits
                    })
                });
            }
        }
    }

    /// Whether the code under test sent its COMMIT or ROLLBACK.
    fn ends_in_the_code(&self, transaction: &LoggedTransaction) -> bool {
        let port = self.ports.get(&transaction.connection).copied();
        let is_the_tests = |at| {
            let verb = if transaction.is_committed {
                "commit"
            } else {
                "rollback"
            };
            let sender = |words: Words| self.announcements.sender(&words, port, at);
            Words::of_start(verb)
                .and_then(sender)
                .is_some_and(|it| it.is_the_tests)
        };
        transaction.ended.is_some_and(|at| {
            let may_be_the_tests = self.calls.is_some() && transaction.is_interactive;
            self.call_at(at).is_some() && !(may_be_the_tests && is_the_tests(at))
        })
    }

    /// For each test: when each read was last sent, by the test itself and by the code under test.
    fn last_reads(&self, sent: &[Vec<Sent>]) -> HashMap<usize, Reads> {
        let mut reads: HashMap<usize, Reads> = HashMap::new();
        let all = sent.iter().flatten().filter(|_| self.calls.is_some());
        for read in all.filter(|it| !it.logged.changes) {
            if let Some((call, statement)) = read.call.zip(read.logged.statement) {
                let of_call = reads.entry(call).or_default();
                let last = of_call.entry((statement, read.is_the_tests())).or_default();
                *last = read.logged.sent.max(*last);
            }
        }
        reads
    }

    fn rereads(&self, part: &[&Sent], reads: &Reads) -> u32 {
        let text = |statement: usize| &self.statements[statement].text;
        let writes = part.iter().filter(|it| it.logged.changes);
        let tables =
            Vec::from_iter(writes.flat_map(|it| written_tables(text(it.numbers.statement))));
        let after = part.last().map(|it| it.logged.sent);
        let later = reads.iter().filter(|&(_, &at)| Some(at) > after);
        let weights = later.map(|(&(statement, is_own), _)| {
            let read = text(statement).replace('"', "");
            let is_of_the_table = tables.iter().any(|table| read.contains(table));
            u32::from(is_of_the_table) * if is_own { WEIGHT_OF_AN_OWN_READ } else { 1 }
        });
        weights.sum()
    }
}

type Reads = HashMap<(usize, bool), Duration>;
