//! What the hooks wrote before each statement, and which of it belongs to a statement on the wire.

use std::collections::HashMap;
use std::io::BufRead;
use std::path::Path;
use std::time::Duration;

use itertools::Itertools;

use super::{Words, relative_to};
use crate::history::{Source, Stack, shortened};

/// A long run of a busy program: later statements have no line.
const MOST_BYTES: u64 = 1 << 30;
/// How many other statements a driver may send on a connection between an announcement and its own.
const MOST_BETWEEN: usize = 2000;
/// How long before its sending a statement may have been announced, where the connection is not known.
const LONGEST_QUEUED: Duration = Duration::from_secs(1);
const LONGEST_NAME: usize = 500;
/// How a hook ends a text that it has cut short.
const MORE: &str = " ...";

#[derive(Debug, PartialEq)]
pub struct Sender {
    pub stack: Stack,
    /// A test, its fixture or its assertion sent it, and not the code under test.
    pub is_the_tests: bool,
}

struct Announced {
    /// The words of each statement in its text.
    statements: Vec<Words>,
    sender: Sender,
}

#[derive(Default)]
pub struct Announcements {
    distinct: Vec<Announced>,
    /// In the order of their times, each with its place in `distinct`. Port 0 stands for any.
    by_port: HashMap<u64, Vec<(Duration, usize)>>,
    all: Vec<(Duration, usize)>,
}

impl Announcements {
    /// Each line is `NANOSECONDS PORT [SQL, IS_THE_TESTS, [[FILE, LINE, FUNCTION, WITHIN], …]]`. An agent can
    /// write anything there, so one that is not is passed over. A Unix socket's cookie stands for its port.
    pub fn read(lines: impl BufRead, folder: &Path) -> Self {
        let (mut read, mut places) = (Self::default(), HashMap::new());
        for line in lines.take(MOST_BYTES).lines().map_while(Result::ok) {
            let mut take = || {
                let (at, port, rest) = line.splitn(3, ' ').collect_tuple()?;
                let (at, port) = (Duration::from_nanos(at.parse().ok()?), port.parse().ok()?);
                if !places.contains_key(rest) {
                    read.distinct.push(parse(rest, folder)?);
                    places.insert(rest.to_owned(), read.distinct.len() - 1);
                }
                read.all.push((at, places[rest]));
                let of_port: &mut Vec<_> = read.by_port.entry(port).or_default();
                of_port.push((at, places[rest]));
                Some(())
            };
            take();
        }
        read.all.sort();
        read.by_port.values_mut().for_each(|it| it.sort());
        read
    }

    /// Who sent the statement on the connection from this port, by that time. `None` if in doubt.
    pub fn sender(&self, words: &Words, port: Option<u64>, by: Duration) -> Option<&Sender> {
        let of_port = |port| self.by_port.get(&port).map_or(&[][..], Vec::as_slice);
        let own = port.and_then(|port| self.alike(of_port(port), words, by).next());
        let queued = port.map_or(&self.all[..], |_| of_port(0));
        let mut queued = (self.alike(queued, words, by))
            .take_while(|&(at, _)| at + LONGEST_QUEUED >= by)
            .peekable();
        match own {
            Some((at, sender)) if queued.peek().is_none_or(|&(later, _)| later < at) => {
                Some(sender)
            }
            _ => queued.map(|(_, sender)| sender).all_equal_value().ok(),
        }
    }

    /// The latest first.
    fn alike<'a>(
        &'a self,
        among: &'a [(Duration, usize)],
        words: &Words,
        by: Duration,
    ) -> impl Iterator<Item = (Duration, &'a Sender)> {
        let before = &among[..among.partition_point(|&(at, _)| at <= by)];
        (before.iter().rev().take(MOST_BETWEEN)).filter_map(|&(at, place)| {
            let Announced { statements, sender } = &self.distinct[place];
            (statements.iter().any(|it| it.resembles(words))).then_some((at, sender))
        })
    }
}

fn parse(record: &str, folder: &Path) -> Option<Announced> {
    type Frame = (String, u32, Option<String>, Option<String>);
    let (sql, is_the_tests, frames): (String, bool, Vec<Frame>) =
        serde_json::from_str(record).ok()?;
    let stack = frames
        .into_iter()
        .map(|(file, line, function, within)| Source {
            file: Some(shortened(&relative_to(folder, &file), LONGEST_NAME)),
            line: Some(line).filter(|&it| it > 0),
            function: function.map(|it| shortened(&it, LONGEST_NAME)),
            within: within.map(|it| shortened(&it, LONGEST_NAME)),
        });
    let mut statements = Words::of(&sql);
    let cut = statements.pop_if(|_| sql.ends_with(MORE));
    statements.extend(cut.map(Words::into_start));
    Some(Announced {
        statements,
        sender: Sender {
            stack: stack.collect(),
            is_the_tests,
        },
    })
}
