//! The answers of `[health]`.

use std::task::{Context, Poll};

use anyhow::Result;
use tokio::sync::mpsc::Receiver;

use super::{Collector, Sources};
use crate::checks::Story;
use crate::history::Event;
use crate::observe::probe;
use crate::run::log::Log;

struct Answers(Receiver<(bool, String)>);

pub fn start(sources: &Sources) -> Result<Option<Box<dyn Collector>>> {
    let (plan, dsn) = (sources.plan, sources.dsn.cloned());
    let watch = |health| probe::watch(health, &plan.folder, dsn, sources.sandbox.runner.clone());
    Ok(plan
        .health
        .clone()
        .map(|health| Box::new(Answers(watch(health))) as _))
}

impl Collector for Answers {
    fn poll(&mut self, cx: &mut Context, _: &Story) -> Poll<Vec<Event>> {
        match self.0.poll_recv(cx) {
            Poll::Ready(Some((healthy, detail))) => {
                Poll::Ready(vec![Event::SwarmHealth { healthy, detail }])
            }
            _ => Poll::Pending,
        }
    }

    /// Only a change is news, and the first answer after the rollback.
    fn record(&mut self, event: Event, log: &mut Log) {
        let story = &log.story;
        let is_awaited = story.rolled_back.is_some()
            && story.settled.is_none()
            && story.health_after_rollback.is_none();
        let is_change = matches!(event, Event::SwarmHealth { healthy, .. } if story.health_passes != Some(healthy));
        if (is_awaited || is_change) && story.stopping_agents.is_none() {
            log.take(event);
        }
    }
}
