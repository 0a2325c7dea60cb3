//! The agents' own events, and their lines that match `no_logs`.

use std::collections::HashMap;
use std::task::{Context, Poll};

use anyhow::Result;

use super::{Collector, Sources, Until};
use crate::checks::RunState;
use crate::history::Event;
use crate::observe::{LineSink, OutputReader};
use crate::run::Mode;
use crate::run::log::Log;

/// For each agent and pattern, before the first hit and again after it.
const MOST_LINES_KEPT: u32 = 10;

struct Output {
    reader: OutputReader,
    lines_kept: HashMap<(String, String, bool), u32>,
}

pub fn start(sources: &Sources) -> Result<Option<Box<dyn Collector>>> {
    if sources.mode == Mode::Injection {
        return Ok(None);
    }
    let (reader, lines_kept) = (OutputReader::start(sources.plan)?, HashMap::new());
    Ok(Some(Box::new(Output { reader, lines_kept })))
}

impl Collector for Output {
    fn poll(&mut self, cx: &mut Context, _: &RunState) -> Poll<Vec<Event>> {
        self.reader.poll_next(cx)
    }

    fn record(&mut self, mut event: Event, log: &mut Log) {
        match &mut event {
            Event::AgentEvent(said) => {
                said.agent = speaker(&log.run_state, &said.agent, said.agent_id.as_deref())
            }
            Event::LogMatched { agent, pattern, .. } => {
                *agent = speaker(&log.run_state, agent, None);
                let key = (
                    agent.clone(),
                    pattern.clone(),
                    log.run_state.onset().is_none(),
                );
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
            self.reader.finish();
        }
    }

    fn owes_a_sample(&self) -> bool {
        self.reader.is_finishing()
    }

    fn line_sink(&self) -> Option<LineSink> {
        Some(self.reader.sink())
    }
}

/// `source` is a started agent, or the stem of a log file.
fn speaker(run_state: &RunState, source: &str, id: Option<&str>) -> String {
    let only = run_state
        .agents
        .keys()
        .next()
        .filter(|_| run_state.agents.len() == 1);
    let known = run_state
        .agent_called(source)
        .or_else(|| run_state.agent_called(id?));
    known
        .or(only.map(String::as_str))
        .or(id)
        .unwrap_or(source)
        .into()
}
