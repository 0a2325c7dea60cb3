//! The observer and the agents' output, on their way into the history.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;

use super::Mode;
use super::session::Session;
use crate::experiment::{Dsn, Plan, Server};
use crate::history::Event;
use crate::observe::{Ear, Listener, Observer, OtherServerSearch};
use crate::target::Cgroup;

/// So that talkative agents leave the loop time for the kernel.
const MOST_EVENTS_A_TURN: usize = 256;
/// For each agent and pattern, before the first hit and again after it.
const MOST_LINES_KEPT: u32 = 10;

/// An injection judges nothing, and so has none.
#[derive(Default)]
pub struct Witnesses {
    observer: Option<Observer>,
    listener: Option<Listener>,
    /// Until an agent connects to the database of the experiment.
    pub other_server: Option<OtherServerSearch>,
    lines_kept: HashMap<(String, String, bool), u32>,
}

impl Witnesses {
    pub fn call(plan: &Plan, mode: Mode, dsn: Option<&Dsn>, origin: Duration) -> Result<Self> {
        if mode == Mode::Injection {
            return Ok(Self::default());
        }
        Ok(Self {
            observer: dsn
                .map(|dsn| Observer::start(dsn, plan, origin))
                .transpose()?,
            listener: Some(Listener::start(plan)?),
            ..Self::default()
        })
    }

    pub fn look_for_other_server(&mut self, agents: &Cgroup, plan: &Plan, port: u16) -> Result<()> {
        let known = plan
            .services
            .iter()
            .map(|it| it.address.port)
            .chain([port])
            .collect();
        let ear = self.ear().filter(|_| self.observer.is_some());
        self.other_server = ear
            .map(|ear| OtherServerSearch::start(agents.clone(), known, ear))
            .transpose()?;
        Ok(())
    }

    pub fn ear(&self) -> Option<Ear> {
        self.listener.as_ref().map(Listener::ear)
    }

    /// It may be cancelled.
    pub async fn next(&mut self) -> Vec<Event> {
        let (observer, listener) = (&mut self.observer, &mut self.listener);
        let sample = async {
            let sample = observer.as_mut()?.next().await;
            observer.take_if(|_| sample.is_none());
            Some(sample.unwrap_or_default())
        };
        let heard = async {
            let listener = listener.as_mut()?;
            let first = listener.next().await?;
            let rest = std::iter::from_fn(|| listener.next_waiting()).take(MOST_EVENTS_A_TURN);
            Some(std::iter::once(first).chain(rest).collect())
        };
        tokio::select! {
            biased;
            Some(events) = sample => events,
            Some(events) = heard => events,
            else => std::future::pending().await,
        }
    }

    /// The output that has come, and has yet to be recorded.
    pub fn take_waiting(&mut self) -> Vec<Event> {
        self.listener
            .as_mut()
            .map(Listener::take_waiting)
            .unwrap_or_default()
    }

    pub fn have_begun(&self) -> bool {
        self.observer.as_ref().is_none_or(Observer::has_begun)
    }

    pub fn finish(&self) {
        self.observer.iter().for_each(Observer::finish);
    }

    pub fn have_finished(&self) -> bool {
        self.observer.as_ref().is_none_or(Observer::has_finished)
    }
}

impl Session<'_> {
    /// For when the agents have been stopped, and what they had buffered has come.
    pub async fn read_output_to_its_end(&mut self) -> Result<()> {
        if let Some(listener) = self.witnesses.listener.take() {
            let events = listener.finish().await?;
            self.note_testimony(events);
        }
        Ok(())
    }

    pub fn note_testimony(&mut self, events: Vec<Event>) {
        for mut event in events {
            match &mut event {
                Event::Note { text } => {
                    self.log.note(text);
                    continue;
                }
                Event::Doubt { text } => {
                    self.log.doubt(text);
                    continue;
                }
                Event::AgentEvent(said) => {
                    said.agent = self.speaker(&said.agent, said.agent_id.as_deref());
                    said.name = self.log.scrubbed(&said.name);
                    said.connection_state
                        .iter_mut()
                        .for_each(|state| *state = self.log.scrubbed(state));
                }
                Event::LogMatched {
                    agent,
                    pattern,
                    line,
                } => {
                    (*agent, *line) = (self.speaker(agent, None), self.log.scrubbed(line));
                    let key = (
                        agent.clone(),
                        pattern.clone(),
                        self.log.story.onset().is_none(),
                    );
                    let kept = self.witnesses.lines_kept.entry(key).or_default();
                    if *kept == MOST_LINES_KEPT {
                        continue;
                    }
                    *kept += 1;
                }
                Event::OtherDatabase { agent, place } => {
                    if self.witnesses.other_server.take().is_none() {
                        continue;
                    }
                    let given = match self.plan.postgres.server {
                        Server::Disposable => "the disposable server".into(),
                        _ => format!("port {}", self.log.story.port.unwrap_or_default()),
                    };
                    self.log.note(&format!(
                        "{agent} connected to {place}, and no agent has used {given}"
                    ));
                }
                Event::Backends { holders, .. } => {
                    holders
                        .iter_mut()
                        .for_each(|it| it.statement = self.log.scrubbed(&it.statement));
                }
                _ => {}
            }
            self.log.record(event);
        }
    }

    /// `source` is a started agent, or the stem of a log file.
    fn speaker(&self, source: &str, id: Option<&str>) -> String {
        let story = &self.log.story;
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
}
