//! One life cycle for the sources of evidence. A collector is one file, and one line in [`COLLECTORS`].

mod data;
mod database;
mod health;
mod load;
mod other_server;
mod output;
mod suite;

use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;

use super::log::Log;
use super::{Comparing, Mode};
use crate::checks::RunState;
use crate::experiment::{Dsn, Plan};
use crate::history::Event;
use crate::observe::{Hooks, LineSink};
use crate::sandbox::Sandbox;
use crate::target::Cgroup;

/// Gives `None` if the run has no use for it.
type Start = fn(&Sources) -> Result<Option<Box<dyn Collector>>>;

/// The earlier ones are read first.
const COLLECTORS: &[Start] = &[
    suite::start,
    load::start,
    health::start,
    database::start,
    data::start,
    other_server::start,
    output::start,
];

/// What there is to collect from.
pub struct Sources<'a> {
    pub plan: &'a Plan,
    pub mode: Mode,
    pub comparing: &'a Comparing,
    pub sandbox: &'a Sandbox,
    pub dsn: Option<&'a Dsn>,
    /// The one on which the agents are to reach the database.
    pub port: u16,
    /// It holds a cgroup for each agent that is to be started.
    pub started_agents: Option<&'a Cgroup>,
    pub hooks: Option<&'a Hooks>,
    /// The `PORT` of a server with a load.
    pub load_port: Option<u16>,
    /// When the run began.
    pub origin: Duration,
}

/// The moments at which collectors may finish.
#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    Settled,
    AgentsHaveStopped,
}

trait Collector {
    fn poll(&mut self, cx: &mut Context, run_state: &RunState) -> Poll<Vec<Event>>;

    /// For what it gave, once the kernel's events before that have been recorded.
    fn record(&mut self, event: Event, log: &mut Log) {
        log.take(event);
    }

    /// It hears of each moment. If that is its end, it owes a last sample.
    fn finish(&mut self, _: Until) {}

    /// The run waits for a first sample before it arms, and for a last before it judges.
    fn owes_a_sample(&self) -> bool {
        false
    }

    /// Where the output of started agents goes, if to this one.
    fn line_sink(&self) -> Option<LineSink> {
        None
    }
}

pub struct Collectors(Vec<Box<dyn Collector>>);

/// Events, and the collector that gave them.
pub struct Collected(usize, Vec<Event>);

impl Collectors {
    pub fn start(sources: &Sources) -> Result<Self> {
        let started = COLLECTORS
            .iter()
            .filter_map(|start| start(sources).transpose());
        started.collect::<Result<_>>().map(Self)
    }

    /// It may be cancelled.
    pub fn next(&mut self, run_state: &RunState) -> impl Future<Output = Collected> {
        std::future::poll_fn(move |cx| {
            let mut each = self
                .0
                .iter_mut()
                .map(|it| it.poll(cx, run_state))
                .enumerate();
            let ready = each.find(|(_, polled)| polled.is_ready());
            ready.map_or(Poll::Pending, |(index, polled)| {
                polled.map(|events| Collected(index, events))
            })
        })
    }

    pub fn record(&mut self, Collected(index, events): Collected, log: &mut Log) {
        events
            .into_iter()
            .for_each(|event| self.0[index].record(event, log));
    }

    /// Within bounds, since an agent may print faster than this reads.
    pub fn record_what_waits(&mut self, log: &mut Log) {
        const MOST_BATCHES: usize = 256;
        for _ in 0..MOST_BATCHES {
            let next = tokio::task::unconstrained(self.next(&log.run_state));
            let Some(collected) = next.now_or_never() else {
                return;
            };
            self.record(collected, log);
        }
    }

    pub fn finish(&mut self, moment: Until) {
        self.0.iter_mut().for_each(|it| it.finish(moment));
    }

    pub fn owe_a_sample(&self) -> bool {
        self.0.iter().any(|it| it.owes_a_sample())
    }

    pub fn line_sink(&self) -> Option<LineSink> {
        self.0.iter().find_map(|it| it.line_sink())
    }
}
