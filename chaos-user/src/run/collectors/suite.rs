//! What pytest's plugin tells of its tests. It waits for an answer to each line, so that the faults are
//! armed just as the test's call begins, and have ended before its teardown.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::task::{Context, Poll};

use anyhow::{Context as _, Result};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::{Collector, Sources};
use crate::checks::RunState;
use crate::experiment::{ErrorCode, Kind};
use crate::history::Event;
use crate::observe::relative_to;

const LONGEST_LINE: u64 = 1 << 20;

type Told = (Event, oneshot::Sender<()>);

struct Plugin {
    told: mpsc::Receiver<Told>,
    unanswered: VecDeque<Told>,
    folder: PathBuf,
    /// Ends with the collector.
    _listening: JoinSet<()>,
}

pub fn start(sources: &Sources) -> Result<Option<Box<dyn Collector>>> {
    let (plan, selector) = (sources.plan, &sources.plan.target.selector);
    let is_wanted = selector.test().is_some() || sources.comparing.may_be_a_suite();
    let (Some(hooks), Some(started)) = (sources.hooks.filter(|_| is_wanted), selector.started())
    else {
        return Ok(None);
    };
    if plan.load.is_some() {
        return Ok(None);
    }
    let listener = UnixListener::bind(hooks.socket()).context("cannot listen for pytest")?;
    sources.sandbox.give_to_the_user(&hooks.socket())?;
    let sqlstates = plan.faults.iter().filter_map(|fault| match &fault.kind {
        Kind::Error {
            code: ErrorCode::Sqlstate(code),
            ..
        } => Some(code.as_str()),
        Kind::Demote => Some("25006"),
        _ => None,
    });
    let answer = json!({ "test": started.test, "sqlstates": Vec::from_iter(sqlstates) });
    let answer = format!("{answer}\n");
    let ((tell, told), mut listening) = (mpsc::channel(1), JoinSet::new());
    listening.spawn(async move {
        let mut sessions = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            sessions.spawn(converse(stream, answer.clone(), tell.clone()));
        }
    });
    Ok(Some(Box::new(Plugin {
        told,
        unanswered: VecDeque::new(),
        folder: started.folder.clone(),
        _listening: listening,
    })))
}

/// The answer to each line names the test to run, if only one is, and the errors that will be injected.
async fn converse(stream: UnixStream, answer: String, tell: mpsc::Sender<Told>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut line = String::new();
        let mut bounded = (&mut stream).take(LONGEST_LINE);
        bounded.read_line(&mut line).await.ok()?;
        let event = serde_json::from_str(&line).ok().filter(|it| {
            matches!(
                it,
                Event::SuiteBegan | Event::TestBegan { .. } | Event::TestEnded { .. }
            )
        })?;
        let (may_go_on, goes_on) = oneshot::channel();
        tell.send((event, may_go_on)).await.ok()?;
        goes_on.await.ok()?;
        stream.write_all(answer.as_bytes()).await.ok()?;
    }
}

impl Collector for Plugin {
    fn poll(&mut self, cx: &mut Context, run: &RunState) -> Poll<Vec<Event>> {
        let is_under_trial = run.plan.target.selector.test().is_some() && run.rolled_back.is_none();
        let is_due = |(event, _): &mut Told| match event {
            Event::TestBegan { .. } if is_under_trial => run.armed.is_some(),
            Event::TestEnded { .. } if is_under_trial => run.armed.is_none(),
            _ => true,
        };
        while let Some((_, may_go_on)) = self.unanswered.pop_front_if(is_due) {
            let _pytest_has_gone = may_go_on.send(());
        }
        let Poll::Ready(Some((mut event, may_go_on))) = self.told.poll_recv(cx) else {
            return Poll::Pending;
        };
        if let Event::TestEnded { result, .. } = &mut event
            && let Some(file) = result.at.as_mut().and_then(|it| it.file.as_mut())
        {
            *file = relative_to(&self.folder, file);
        }
        self.unanswered.push_back((event.clone(), may_go_on));
        Poll::Ready(vec![event])
    }
}
