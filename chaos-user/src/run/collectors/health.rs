//! The answers of `[health]`.

use std::task::{Context, Poll};

use anyhow::Result;
use tokio::sync::mpsc::Receiver;

use super::{Collector, Sources};
use crate::checks::RunState;
use crate::history::Event;
use crate::observe::health_check;
use crate::run::log::Log;

struct Answers(Receiver<(bool, String)>);

pub fn start(sources: &Sources) -> Result<Option<Box<dyn Collector>>> {
    let (plan, dsn) = (sources.plan, sources.dsn.cloned());
    let watch =
        |health| health_check::watch(health, &plan.folder, dsn, sources.sandbox.runner.clone());
    Ok(plan
        .health
        .clone()
        .map(|health| Box::new(Answers(watch(health))) as _))
}

impl Collector for Answers {
    fn poll(&mut self, cx: &mut Context, _: &RunState) -> Poll<Vec<Event>> {
        match self.0.poll_recv(cx) {
            Poll::Ready(Some((healthy, detail))) => {
                Poll::Ready(vec![Event::SwarmHealth { healthy, detail }])
            }
            _ => Poll::Pending,
        }
    }

    /// Only a change is news, and the first answer after the rollback.
    fn record(&mut self, event: Event, log: &mut Log) {
        let run_state = &log.run_state;
        let is_awaited = run_state.rolled_back.is_some()
            && run_state.settled.is_none()
            && run_state.health_after_rollback.is_none();
        let is_change = matches!(event, Event::SwarmHealth { healthy, .. } if run_state.health_passes != Some(healthy));
        if (is_awaited || is_change) && run_state.stopping_agents.is_none() {
            log.take(event);
        }
    }
}
