//! A Postgres that started agents use in place of the one that they were given.

use std::task::{Context, Poll};

use anyhow::Result;

use super::{Collector, Sources};
use crate::checks::RunState;
use crate::experiment::Server;
use crate::history::Event;
use crate::observe::OtherServerSearch;
use crate::run::Mode;
use crate::run::log::Log;

/// It lasts until an agent connects to the database of the experiment.
struct Search(Option<OtherServerSearch>);

pub fn start(sources: &Sources) -> Result<Option<Box<dyn Collector>>> {
    // The first reference has shown which server they use.
    let is_known = sources.comparing.course().is_some();
    let is_of_use = sources.mode == Mode::Experiment && sources.dsn.is_some() && !is_known;
    let Some(agents) = sources.started_agents.filter(|_| is_of_use) else {
        return Ok(None);
    };
    let known = sources.plan.services.iter().map(|it| it.address.port);
    let search = OtherServerSearch::start(agents.clone(), known.chain([sources.port]).collect())?;
    Ok(Some(Box::new(Search(Some(search)))))
}

impl Collector for Search {
    fn poll(&mut self, cx: &mut Context, run_state: &RunState) -> Poll<Vec<Event>> {
        self.0.take_if(|_| has_used_the_database(run_state));
        let Some(Poll::Ready(found)) = self.0.as_mut().map(|it| it.found.poll_recv(cx)) else {
            return Poll::Pending;
        };
        self.0 = None;
        Poll::Ready(Vec::from_iter(found))
    }

    fn record(&mut self, event: Event, log: &mut Log) {
        if let Event::OtherDatabase { agent, place } = &event
            && !has_used_the_database(&log.run_state)
        {
            let given = match log.run_state.plan.postgres.server {
                Server::Disposable => "the disposable server".into(),
                _ => format!("port {}", log.run_state.port.unwrap_or_default()),
            };
            log.note(&format!(
                "{agent} connected to {place}, and no agent has used {given}"
            ));
            log.record(event);
        }
    }
}

fn has_used_the_database(run_state: &RunState) -> bool {
    let mut agents = run_state.agents.values();
    agents.any(|agent| agent.connections_to(chaos_ebpf::DATABASE).next().is_some())
}
