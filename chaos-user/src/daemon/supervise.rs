//! The daemon's side of a worker: it starts it, and follows its history.

use std::sync::Arc;
use std::time::SystemTime;

use super::error::{ApiError, Code};
use super::live::{Live, Progress};
use super::run::State;
use super::run_tracker::RunTracker;
use super::runs::Runs;
use super::worker::{Order, RunSummary};
use super::{DSN_VARIABLE, TOKEN_VARIABLE};
use crate::history::{Record, Verdict, timestamp};
use crate::report::{printable, say, verdict_word};
use crate::run::child;

pub async fn supervise(runs: Arc<Runs>, live: Arc<Live>, order: Order) {
    let mut worker = child::command("daemon-worker");
    // What it starts would inherit these.
    for variable in [TOKEN_VARIABLE, DSN_VARIABLE, "NOTIFY_SOCKET"] {
        worker.env_remove(variable);
    }
    let has_faults = || (live.view()).is_none_or(|run| run.state.may_have_faults());
    let on_line = |line: String| match serde_json::from_str(&line) {
        Ok(record) => {
            (live.progress)
                .send_if_modified(|progress| record_in(progress, &record, &runs, &order));
            if runs.events.receiver_count() > 0 {
                let _nobody_listens = runs.events.send((live.id.clone(), line.into()));
            }
        }
        Err(error) => tracing::warn!("cannot read what a run said: {error}"),
    };
    let stop = live.must_stop.notified();
    let result = child::supervise(worker, &order, stop, has_faults, on_line).await;

    live.progress.send_modify(|it| conclude(it, result));
    runs.retire(&live.id, live.progress.borrow().tracker.as_ref());
    live.progress.send_modify(|progress| {
        progress.has_ended = true;
        say(printable(&closing_line(progress, &order)));
    });
}

fn conclude(progress: &mut Progress, result: anyhow::Result<Result<RunSummary, ApiError>>) {
    let now = timestamp(SystemTime::now());
    match (result, &mut progress.tracker) {
        (Ok(Err(refusal)), tracker) => (*tracker, progress.refusal) = (None, Some(refusal)),
        (Ok(Ok(summary)), Some(tracker)) => {
            let run = &mut tracker.run;
            (run.exit, run.findings) = (Some(summary.exit), summary.findings);
            (run.notes, run.doubts) = (summary.notes, summary.doubts);
            tracker.end(now, "");
        }
        (Err(error), Some(tracker)) => tracker.end(now, &format!("{error:#}")),
        (Err(error), None) => progress.refusal = Some(error.into()),
        (Ok(Ok(_)), None) => {
            progress.refusal = Some(Code::Failed.because("the run left no history"))
        }
    }
}

/// Whether the run has just armed.
fn record_in(progress: &mut Progress, record: &Record, runs: &Runs, order: &Order) -> bool {
    let had_armed = progress.has_armed();
    if let Some(tracker) = &mut progress.tracker {
        tracker.take(record);
    } else {
        progress.tracker = RunTracker::begin(record, order.r#type(), &order.caller.name);
        // So that the next start knows of it, should this daemon die.
        if let Some(Err(error)) = (progress.tracker.as_ref()).map(|it| runs.store.save(&it.run)) {
            tracing::warn!("{error:#}");
        }
    }
    let has_just_armed = progress.has_armed() && !had_armed;
    if has_just_armed && let Some(RunTracker { run, .. }) = &progress.tracker {
        let (id, name, target, caller) = (&run.id, &run.name, &run.target, &run.caller);
        say(printable(&format!(
            "{id}: armed {name} on {target}, for {caller}"
        )));
    }
    has_just_armed
}

fn closing_line(progress: &Progress, order: &Order) -> String {
    let Some(RunTracker { run, .. }) = &progress.tracker else {
        let cause = progress.refusal.as_ref().map(|refusal| &*refusal.error);
        let cause = cause.and_then(|cause| cause.lines().next());
        return format!(
            "refused {}: {}",
            order.caller.name,
            cause.unwrap_or_default()
        );
    };
    let how = match (run.state, run.verdict) {
        (State::Interrupted, _) => "interrupted",
        (_, Some(verdict)) => verdict_word(verdict),
        _ if run.exit == Some(Verdict::Aborted.exit()) => "aborted",
        _ => "ended",
    };
    let errors = run.errors.iter().map(|error| format!("; {error}"));
    format!("{}: {how}{}", run.id, errors.collect::<String>())
}
