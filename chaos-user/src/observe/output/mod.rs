//! Listens to what the agents print or log, for their own events and for forbidden lines.

mod follow;
#[cfg(test)]
mod fuzz;
mod parse;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use tokio::sync::mpsc;

use self::parse::Parser;
use crate::experiment::Plan;
use crate::history::Event;

/// Beyond this many unread events, more are dropped and counted: an agent is never made to wait.
const BACKLOG: usize = 1 << 16;

/// The following of files ends when this is dropped.
pub struct Listener {
    heard: mpsc::Receiver<Event>,
    ear: Ear,
}

/// Takes lines, on any thread.
#[derive(Clone)]
pub struct Ear {
    parser: Arc<Parser>,
    heard: mpsc::Sender<Event>,
    dropped: Arc<AtomicU64>,
}

impl Listener {
    pub fn start(plan: &Plan) -> Result<Self> {
        let (sender, heard) = mpsc::channel(BACKLOG);
        let ear = Ear {
            parser: Arc::new(Parser::new(plan)?),
            heard: sender,
            dropped: Arc::default(),
        };
        if !plan.events.files.is_empty() {
            follow::start(plan.events.files.clone(), ear.clone())?;
        }
        Ok(Self { heard, ear })
    }

    pub fn ear(&self) -> Ear {
        self.ear.clone()
    }

    pub async fn next(&mut self) -> Option<Event> {
        self.heard.recv().await
    }

    pub fn next_waiting(&mut self) -> Option<Event> {
        self.heard.try_recv().ok()
    }

    pub fn dropped(&self) -> u64 {
        self.ear.dropped.load(Ordering::Relaxed)
    }
}

impl Ear {
    /// `source` is the agent that printed the line, or the file that has it.
    pub fn hear(&self, source: &str, line: &str) {
        self.parser
            .events(source, line)
            .for_each(|event| self.tell(event));
    }

    fn tell(&self, event: Event) {
        if self.heard.try_send(event).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }
}
