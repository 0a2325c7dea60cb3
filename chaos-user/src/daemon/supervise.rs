//! The daemon's side of a worker: it starts it, and follows its history.

use std::sync::Arc;
use std::time::SystemTime;

use super::error::{ApiError, Code};
use super::live::{Live, LiveStatus};
use super::run::Stage;
use super::run_tracker::RunTracker;
use super::runs::Runs;
use super::worker::{Order, RunSummary};
use super::{DSN_VARIABLE, TOKEN_VARIABLE};
use crate::history::{Record, Verdict, timestamp};
use crate::report::{printable, say};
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
            (live.status).send_if_modified(|status| record_in(status, &record, &runs, &order));
            if runs.events.receiver_count() > 0 {
                let _nobody_listens = runs.events.send((live.id.clone(), line.into()));
            }
        }
        Err(error) => tracing::warn!("cannot read what a run said: {error}"),
    };
    let stop = live.must_stop.notified();
    let result = child::supervise(worker, &order, stop, has_faults, on_line).await;

    live.status.send_modify(|it| conclude(it, result));
    runs.retire(&live.id, live.status.borrow().tracker.as_ref());
    live.status.send_modify(|status| {
        status.has_ended = true;
        say(printable(&closing_line(status, &order)));
    });
}

fn conclude(status: &mut LiveStatus, result: anyhow::Result<Result<RunSummary, ApiError>>) {
    let now = timestamp(SystemTime::now());
    match (result, &mut status.tracker) {
        (Ok(Err(refusal)), tracker) => (*tracker, status.refusal) = (None, Some(refusal)),
        (Ok(Ok(summary)), Some(tracker)) => {
            let run = &mut tracker.run;
            (run.exit, run.findings) = (Some(summary.exit), summary.findings);
            (run.notes, run.doubts) = (summary.notes, summary.doubts);
            tracker.end(now, "");
        }
        (Err(error), Some(tracker)) => tracker.end(now, &format!("{error:#}")),
        (Err(error), None) => status.refusal = Some(error.into()),
        (Ok(Ok(_)), None) => status.refusal = Some(Code::Failed.because("the run left no history")),
    }
}

/// Whether the run has just armed.
fn record_in(status: &mut LiveStatus, record: &Record, runs: &Runs, order: &Order) -> bool {
    let had_armed = status.has_armed();
    if let Some(tracker) = &mut status.tracker {
        tracker.take(record);
    } else {
        status.tracker = RunTracker::begin(record, order.r#type(), &order.caller.name);
        // So that the next start knows of it, should this daemon die.
        if let Some(Err(error)) = (status.tracker.as_ref()).map(|it| runs.store.save(&it.run)) {
            tracing::warn!("{error:#}");
        }
    }
    let has_just_armed = status.has_armed() && !had_armed;
    if has_just_armed && let Some(RunTracker { run, .. }) = &status.tracker {
        let (id, name, target, caller) = (&run.id, &run.name, &run.target, &run.caller);
        say(printable(&format!(
            "{id}: armed {name} on {target}, for {caller}"
        )));
    }
    has_just_armed
}

fn closing_line(status: &LiveStatus, order: &Order) -> String {
    let Some(RunTracker { run, .. }) = &status.tracker else {
        let cause = status.refusal.as_ref().map(|refusal| &*refusal.error);
        let cause = cause.and_then(|it| it.lines().next()).unwrap_or_default();
        return format!("refused {}: {cause}", order.caller.name);
    };
    let how = match (run.state, run.verdict) {
        (Stage::Interrupted, _) => "interrupted",
        (_, Some(verdict)) => verdict.name(),
        _ if run.exit == Some(Verdict::Aborted.exit()) => "aborted",
        _ => "ended",
    };
    let errors = run.errors.iter().map(|error| format!("; {error}"));
    format!("{}: {how}{}", run.id, errors.collect::<String>())
}
