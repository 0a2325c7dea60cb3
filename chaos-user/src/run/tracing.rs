//! At a run's end, finds who sent the statement of each hit and, in a first reference, of each statement.

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::time::Duration;

use super::log::Log;
use crate::experiment::Matcher;
use crate::history::{ClientId, Event};
use crate::kernel::Injector;
use crate::observe::{Announcements, Hooks, Recording, TestCall, Words, row_counts};

/// More than a cell has. A run with a lasting fault may have thousands.
const MOST_HITS: usize = 100;

pub struct Tracing<'run> {
    pub hooks: Option<&'run Hooks>,
    /// Where the agents' command runs.
    pub folder: &'run Path,
    pub is_first_reference: bool,
}

impl Tracing<'_> {
    /// Gives what it adds to the history. It reads a large file, off the run's thread.
    pub fn trace(
        &self,
        injector: &mut Injector,
        log: &Log,
    ) -> impl Future<Output = Vec<Event>> + use<> {
        let (run, origin) = (&log.run_state, log.origin());
        let on_the_clock = move |at: f64| origin + Duration::from_secs_f64(at);
        let clients = run.agents.values().flat_map(|it| it.clients());
        let as_the_hooks_write_it = |(cookie, client)| match client {
            ClientId::Port(port) => (cookie, u64::from(port)),
            ClientId::Backend(_) => (cookie, cookie),
        };
        let ports: HashMap<_, _> = clients.map(as_the_hooks_write_it).collect();
        let hits = run.hits.iter().enumerate().take(MOST_HITS);
        let hits = Vec::from_iter(hits.filter_map(|(index, it)| {
            // A hit has only the start of its statement.
            let words = match &run.plan.faults[it.hit.fault].trigger.matcher {
                Some(Matcher::Statement(whole)) => Words::of(whole).pop()?,
                _ => Words::of_start(it.statement.as_ref()?)?,
            };
            let port = ports.get(&it.connection?).copied();
            // The history keeps whole microseconds.
            Some((index, words, port, on_the_clock(it.hit.at + 1e-6)))
        }));
        let calls = run.suite.as_ref().map(|suite| {
            Vec::from_iter(suite.tests.iter().filter_map(|it| {
                Some(TestCall {
                    test: it.test.clone(),
                    during: on_the_clock(it.began?)..on_the_clock(it.ended.as_ref()?.0),
                })
            }))
        });
        let heard = injector.take_statement_log();
        let (is_first, has_load) = (self.is_first_reference, run.plan.load.is_some());
        let (requests, file, folder) = (
            injector.take_requests(),
            self.hooks.map(Hooks::statements),
            self.folder.to_owned(),
        );
        let answers = run.hits.first().filter(|_| has_load).map(|first| {
            let at = on_the_clock(first.hit.at);
            let under_way = requests.iter().filter(|it| it.span.contains(&at));
            let statuses = under_way.map(|it| it.status).collect();
            Event::AnswersAtTheHit { statuses }
        });
        let requests = Vec::from_iter(requests.into_iter().map(|it| it.span));
        let trace = move || {
            let file = file.filter(|_| !hits.is_empty() || is_first);
            let file = file.and_then(|it| File::open(it).ok()).map(BufReader::new);
            let announcements = file.map(|it| Announcements::read(it, &folder));
            let announcements = announcements.unwrap_or_default();
            let of_hits = hits.iter().filter_map(|(hit, words, port, at)| {
                let sender = announcements.sender(words, *port, *at)?;
                Some(Event::HitSource {
                    hit: *hit,
                    stack: sender.stack.clone(),
                    is_the_tests: sender.is_the_tests,
                })
            });
            let mut events = Vec::from_iter(of_hits.chain(answers));
            if let Some((log, statements)) = &heard {
                let recording = Recording {
                    log,
                    statements,
                    announcements: &announcements,
                    ports: &ports,
                    calls: calls.as_deref(),
                };
                events.extend(is_first.then(|| Event::Traces(Box::new(recording.traces()))));
                let counts = has_load.then(|| row_counts(log, statements, &requests));
                events.extend(counts.map(Event::RowCounts));
            }
            events
        };
        async move {
            let traced = tokio::task::spawn_blocking(trace).await;
            traced.unwrap_or_else(|error| {
                let text = format!("the statements' lines could not be found: {error}");
                vec![Event::Failure { text }]
            })
        }
    }
}
