//! Listens to what the agents print or log, for their own events and for forbidden lines.

mod follow;
#[cfg(test)]
mod fuzz;
mod parse;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use tokio::sync::mpsc;

use self::follow::Follower;
use self::parse::Parser;
use crate::experiment::Plan;
use crate::history::{Event, counted};

/// Beyond this many unread events, more are dropped and counted: an agent is never made to wait.
const BACKLOG: usize = 1 << 16;

/// The following of files ends when this is dropped.
pub struct Listener {
    heard: mpsc::Receiver<Event>,
    ear: Ear,
    follower: Option<Follower>,
}

/// Takes lines, on any thread.
#[derive(Clone)]
pub struct Ear {
    parser: Arc<Parser>,
    heard: mpsc::Sender<Event>,
    lines: Arc<AtomicU64>,
    dropped: Arc<AtomicU64>,
}

impl Listener {
    pub fn start(plan: &Plan) -> Result<Self> {
        let (sender, heard) = mpsc::channel(BACKLOG);
        let ear = Ear {
            parser: Arc::new(Parser::new(plan)?),
            heard: sender,
            lines: Arc::default(),
            dropped: Arc::default(),
        };
        let files = Some(plan.events.files.clone()).filter(|files| !files.is_empty());
        let follower = files
            .map(|files| Follower::start(files, ear.clone()))
            .transpose()?;
        Ok(Self {
            heard,
            ear,
            follower,
        })
    }

    /// Reads the files to their ends. Gives the events that are left, and then the record of that.
    pub async fn finish(mut self) -> Result<Vec<Event>> {
        let unmatched = match self.follower.take() {
            Some(follower) => follower.finish().await?,
            None => Vec::new(),
        };
        let mut events = self.take_waiting();
        if let dropped @ 1.. = self.ear.dropped.load(Ordering::Relaxed) {
            let lost = counted(dropped, "event");
            let text = format!(
                "the agents' events came faster than they could be read, which lost {lost}"
            );
            events.push(Event::Doubt { text });
        }
        let lines = self.ear.lines.load(Ordering::Relaxed);
        events.push(Event::OutputRead { lines, unmatched });
        Ok(events)
    }

    pub fn ear(&self) -> Ear {
        self.ear.clone()
    }

    pub async fn next(&mut self) -> Option<Event> {
        self.heard.recv().await
    }

    pub fn take_waiting(&mut self) -> Vec<Event> {
        let waiting = self.heard.len();
        std::iter::from_fn(|| self.next_waiting())
            .take(waiting)
            .collect()
    }

    pub fn next_waiting(&mut self) -> Option<Event> {
        self.heard.try_recv().ok()
    }
}

impl Ear {
    /// `source` is the agent that printed the line, or the file that has it.
    pub fn hear(&self, source: &str, line: &str) {
        self.lines.fetch_add(1, Ordering::Relaxed);
        self.parser
            .events(source, line)
            .for_each(|event| self.tell(event));
    }

    pub(super) fn tell(&self, event: Event) {
        if self.heard.try_send(event).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }
}
