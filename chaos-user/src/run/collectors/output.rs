//! The agents' own events, and their lines that match `no_logs`.

use std::collections::HashMap;
use std::task::{Context, Poll};

use anyhow::Result;

use super::{Collector, Sources, Until};
use crate::checks::Story;
use crate::history::Event;
use crate::observe::{Ear, Listener};
use crate::run::Mode;
use crate::run::log::Log;

/// For each agent and pattern, before the first hit and again after it.
const MOST_LINES_KEPT: u32 = 10;

struct Output {
    listener: Listener,
    lines_kept: HashMap<(String, String, bool), u32>,
}

pub fn start(sources: &Sources) -> Result<Option<Box<dyn Collector>>> {
    if sources.mode == Mode::Injection {
        return Ok(None);
    }
    let (listener, lines_kept) = (Listener::start(sources.plan)?, HashMap::new());
    Ok(Some(Box::new(Output {
        listener,
        lines_kept,
    })))
}

impl Collector for Output {
    fn poll(&mut self, cx: &mut Context, _: &Story) -> Poll<Vec<Event>> {
        self.listener.poll_next(cx)
    }

    fn record(&mut self, mut event: Event, log: &mut Log) {
        match &mut event {
            Event::AgentEvent(said) => {
                said.agent = speaker(&log.story, &said.agent, said.agent_id.as_deref())
            }
            Event::LogMatched { agent, pattern, .. } => {
                *agent = speaker(&log.story, agent, None);
                let key = (agent.clone(), pattern.clone(), log.story.onset().is_none());
                let kept = self.lines_kept.entry(key).or_default();
                if *kept == MOST_LINES_KEPT {
                    return;
                }
                *kept += 1;
            }
            _ => {}
        }
        log.take(event);
    }

    /// What the agents had buffered comes only as they stop.
    fn finish(&mut self, moment: Until) {
        if moment == Until::AgentsHaveStopped {
            self.listener.finish();
        }
    }

    fn owes_a_sample(&self) -> bool {
        self.listener.is_finishing()
    }

    fn line_sink(&self) -> Option<Ear> {
        Some(self.listener.ear())
    }
}

/// `source` is a started agent, or the stem of a log file.
fn speaker(story: &Story, source: &str, id: Option<&str>) -> String {
    let only = story
        .agents
        .keys()
        .next()
        .filter(|_| story.agents.len() == 1);
    let known = story
        .agent_called(source)
        .or_else(|| story.agent_called(id?));
    known
        .or(only.map(String::as_str))
        .or(id)
        .unwrap_or(source)
        .into()
}
