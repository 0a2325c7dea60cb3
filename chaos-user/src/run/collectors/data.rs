//! Which tables have changed since the last look, so that the run can tell when its work is at rest.

use std::collections::{BTreeMap, BTreeSet};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::stream::{self, LocalBoxStream};

use super::{Collector, Sources, Until};
use crate::checks::RunState;
use crate::history::{Event, Work};
use crate::observe::{Database, ExpectedData, fingerprint};

const BETWEEN_LOOKS: Duration = Duration::from_millis(200);
/// Looking at a large database takes at most this part of the time.
const SHARE: u32 = 4;

struct Changes(Option<LocalBoxStream<'static, Event>>);

struct Watch {
    database: Database,
    ignore: Vec<String>,
    expected: Option<ExpectedData>,
    digests: Option<BTreeMap<String, u64>>,
    pause: Duration,
}

pub fn start(sources: &Sources) -> Result<Option<Box<dyn Collector>>> {
    let (plan, course) = (sources.plan, sources.comparing.course());
    let is_script = course.is_some_and(|it| it.work == Work::Script);
    let Some(dsn) = sources.dsn.filter(|_| plan.awaits_rest() && !is_script) else {
        return Ok(None);
    };
    let watch = Watch {
        database: Database::new(dsn.clone()),
        ignore: plan.ignored().to_vec(),
        expected: sources.comparing.references().map(|it| it.data.clone()),
        digests: None,
        pause: Duration::ZERO,
    };
    let samples = stream::unfold(watch, async |mut it| Some((it.look().await, it)));
    Ok(Some(Box::new(Changes(Some(samples.boxed_local())))))
}

impl Watch {
    async fn look(&mut self) -> Event {
        tokio::time::sleep(self.pause).await;
        let began = Instant::now();
        let digests = fingerprint(&self.database, &self.ignore, self.expected.as_ref()).await;
        self.pause = BETWEEN_LOOKS.max(began.elapsed() * (SHARE - 1));
        let changed = match digests {
            Ok(after) => {
                let before = self.digests.replace(after.clone());
                let before = before.as_ref().unwrap_or(&after);
                let names = BTreeSet::from_iter(before.keys().chain(after.keys())).into_iter();
                let changed = names.filter(|&name| before.get(name) != after.get(name));
                changed.cloned().collect()
            }
            // What cannot be read is not known to be at rest.
            Err(error) => vec![format!("what could not be read ({error:#})")],
        };
        Event::Data { changed }
    }
}

impl Collector for Changes {
    fn poll(&mut self, cx: &mut Context, run: &RunState) -> Poll<Vec<Event>> {
        // A suite is judged by its tests, which a reader's locks could disturb.
        self.0.take_if(|_| run.suite.is_some());
        let samples = self.0.as_mut();
        samples.map_or(Poll::Pending, |it| {
            it.poll_next_unpin(cx).map(Vec::from_iter)
        })
    }

    fn finish(&mut self, _: Until) {
        self.0 = None;
    }
}
