//! The samples of the backends and of `[queue]`.

use std::task::{Context, Poll};

use anyhow::Result;

use super::{Collector, Sources, Until};
use crate::checks::RunState;
use crate::history::Event;
use crate::observe::Observer;
use crate::run::Mode;

struct Samples(Option<Observer>);

pub fn start(sources: &Sources) -> Result<Option<Box<dyn Collector>>> {
    let is_wanted =
        sources.mode == Mode::Experiment && sources.plan.target.selector.test().is_none();
    let Some(dsn) = sources.dsn.filter(|_| is_wanted) else {
        return Ok(None);
    };
    let observer = Observer::start(dsn, sources.plan, sources.origin)?;
    Ok(Some(Box::new(Samples(Some(observer)))))
}

impl Collector for Samples {
    fn poll(&mut self, cx: &mut Context, run: &RunState) -> Poll<Vec<Event>> {
        // A suite may drop its database, or count the sessions in it.
        self.0.take_if(|_| run.suite.is_some());
        let Some(observer) = &mut self.0 else {
            return Poll::Pending;
        };
        let sample = std::task::ready!(observer.poll_next(cx));
        self.0.take_if(|_| sample.is_none());
        Poll::Ready(sample.unwrap_or_default())
    }

    fn finish(&mut self, moment: Until) {
        match moment {
            Until::Settled => self.0.iter().for_each(Observer::finish),
            Until::AgentsHaveStopped => self.0 = None,
        }
    }

    fn owes_a_sample(&self) -> bool {
        self.0.as_ref().is_some_and(Observer::owes_a_sample)
    }
}
