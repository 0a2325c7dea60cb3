//! Listens to what the agents print or log, for their own events and for forbidden lines.

mod follow;
#[cfg(test)]
mod fuzz;
mod parse;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, ready};

use anyhow::Result;
use tokio::sync::mpsc;

use self::follow::Follower;
use self::parse::Parser;
use crate::experiment::Plan;
use crate::history::{Event, counted};

/// Beyond this many unread events, more are dropped and counted: an agent is never made to wait.
const BACKLOG: usize = 1 << 16;
/// So that talkative agents leave the loop time for the kernel.
const MOST_EVENTS_A_TURN: usize = 256;

/// The following of files ends when this is dropped.
pub struct OutputReader {
    queue: mpsc::Receiver<Event>,
    sink: LineSink,
    follower: Option<Follower>,
    is_finishing: bool,
}

/// Takes lines, on any thread.
#[derive(Clone)]
pub struct LineSink {
    parser: Arc<Parser>,
    queue: mpsc::Sender<Event>,
    lines: Arc<AtomicU64>,
    dropped: Arc<AtomicU64>,
}

impl OutputReader {
    pub fn start(plan: &Plan) -> Result<Self> {
        let (sender, queue) = mpsc::channel(BACKLOG);
        let sink = LineSink {
            parser: Arc::new(Parser::new(plan)?),
            queue: sender,
            lines: Arc::default(),
            dropped: Arc::default(),
        };
        let files = &plan.events.files;
        let follow = || Follower::start(files.clone(), sink.clone());
        let follower = (!files.is_empty()).then(follow).transpose()?;
        Ok(Self {
            queue,
            sink,
            follower,
            is_finishing: false,
        })
    }

    pub fn sink(&self) -> LineSink {
        self.sink.clone()
    }

    /// Has the files read to their ends. The last event is then the record of that.
    pub fn finish(&mut self) {
        self.is_finishing = true;
        self.follower.iter_mut().for_each(Follower::finish);
    }

    pub fn is_finishing(&self) -> bool {
        self.is_finishing
    }

    pub fn poll_next(&mut self, cx: &mut Context) -> Poll<Vec<Event>> {
        let mut events = Vec::new();
        if !self.is_finishing {
            let received = (self.queue).poll_recv_many(cx, &mut events, MOST_EVENTS_A_TURN);
            return received.map(|_| events);
        }
        let unmatched = match &mut self.follower {
            Some(follower) => ready!(follower.poll_unmatched(cx)),
            None => Some(Vec::new()),
        };
        (self.follower, self.is_finishing) = (None, false);
        events.extend(std::iter::from_fn(|| self.queue.try_recv().ok()).take(BACKLOG));
        if let dropped @ 1.. = self.sink.dropped.load(Ordering::Relaxed) {
            let lost = counted(dropped, "event");
            let text = format!(
                "the agents' events came faster than they could be read, which lost {lost}"
            );
            events.push(Event::Doubt { text });
        }
        let lines = self.sink.lines.load(Ordering::Relaxed);
        events.extend(unmatched.map(|unmatched| Event::OutputRead { lines, unmatched }));
        Poll::Ready(events)
    }
}

impl LineSink {
    /// `source` is the agent that printed the line, or the file that has it.
    pub fn take_line(&self, source: &str, line: &str) {
        self.lines.fetch_add(1, Ordering::Relaxed);
        self.parser
            .events(source, line)
            .for_each(|event| self.tell(event));
    }

    fn tell(&self, event: Event) {
        if self.queue.try_send(event).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }
}
