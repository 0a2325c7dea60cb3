//! Samples the database throughout a run, on a thread of its own, so that neither a large table nor
//! a silent server holds up the run's loop.

use std::task::{self, Poll};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::sync::{mpsc, oneshot, watch};

use super::Database;
use super::backends::BackendWatcher;
use super::queue::QueueWatcher;
use crate::experiment::{Dsn, Plan};
use crate::history::Event;

const BACKENDS_LIMIT: Duration = Duration::from_secs(3);
const QUEUE_LIMIT: Duration = Duration::from_secs(10);
const PAUSE: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(2));
/// Within those bounds, a pause is this many times as long as the sample before it.
const REST: u32 = 4;

pub(super) trait Watcher {
    /// `origin` is when the run began.
    async fn sample(&mut self, origin: Duration, is_last: bool) -> Vec<Event>;
}

/// The sampling ends when this is dropped.
pub struct Observer {
    samples: mpsc::UnboundedReceiver<Sample>,
    finish: watch::Sender<bool>,
    /// How many watchers have yet to give their first sample, and their last.
    starting: usize,
    running: usize,
}

struct Sample {
    events: Vec<Event>,
    is_first: bool,
    is_last: bool,
}

impl Observer {
    /// The backends and the queue have a connection each, since a lock may block the queue's queries.
    pub fn start(dsn: &Dsn, plan: &Plan, origin: Duration) -> Result<Self> {
        let (sender, samples) = mpsc::unbounded_channel();
        let (finish, finishing) = watch::channel(false);
        let database = |limit| Database::with_query_limit(dsn.clone(), limit);
        let backends = BackendWatcher::new(database(BACKENDS_LIMIT), plan);
        let queue = (plan.queue.clone()).map(|it| QueueWatcher::new(database(QUEUE_LIMIT), it));
        let watchers = 1 + usize::from(queue.is_some());
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let observe = async move {
            let (begun, has_begun) = oneshot::channel();
            let watching = futures_util::future::join(
                keep_sampling(queue, origin, &sender, finishing.clone(), Some(begun)),
                async {
                    // The count of sessions starts from the first sample, and must not take in ours.
                    let _or_there_is_no_queue =
                        tokio::time::timeout(BACKENDS_LIMIT, has_begun).await;
                    keep_sampling(Some(backends), origin, &sender, finishing, None).await;
                },
            );
            tokio::select! {
                _ = watching => {}
                () = sender.closed() => {}
            }
        };
        let thread = std::thread::Builder::new().name("observer".into());
        thread
            .spawn(move || runtime.block_on(observe))
            .context("cannot start the observer")?;
        Ok(Self {
            samples,
            finish,
            starting: watchers,
            running: watchers,
        })
    }

    /// The events of the next sample. `None` once it has finished.
    pub fn poll_next(&mut self, cx: &mut task::Context) -> Poll<Option<Vec<Event>>> {
        self.samples.poll_recv(cx).map(|sample| {
            let sample = sample?;
            self.starting -= usize::from(sample.is_first);
            self.running -= usize::from(sample.is_last);
            Some(sample.events)
        })
    }

    /// Whether its first sample is still to come, or the last one that it was asked for.
    pub fn owes_a_sample(&self) -> bool {
        self.starting > 0 || *self.finish.borrow() && self.running > 0
    }

    /// Asks for a last sample of everything.
    pub fn finish(&self) {
        self.finish.send_replace(true);
    }
}

async fn keep_sampling(
    watcher: Option<impl Watcher>,
    origin: Duration,
    samples: &mpsc::UnboundedSender<Sample>,
    mut finishing: watch::Receiver<bool>,
    mut begun: Option<oneshot::Sender<()>>,
) {
    let Some(mut watcher) = watcher else { return };
    for round in 0u64.. {
        let (began, is_last) = (Instant::now(), *finishing.borrow_and_update());
        let events = watcher.sample(origin, is_last).await;
        drop(begun.take());
        let sample = Sample {
            events,
            is_first: round == 0,
            is_last,
        };
        if samples.send(sample).is_err() || is_last {
            return;
        }
        let pause = (began.elapsed() * REST).clamp(PAUSE.0, PAUSE.1);
        let _either_way = tokio::time::timeout(pause, finishing.changed()).await;
    }
}
