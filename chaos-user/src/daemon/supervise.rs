//! The daemon's side of a worker: it starts it, keeps it alive, and follows what it says.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::{Instant, MissedTickBehavior};

use super::error::Code;
use super::live::{Live, Progress};
use super::run::State;
use super::runs::Runs;
use super::tally::Tally;
use super::worker::{HEARTBEAT, Message, Order, STOP};
use super::{DSN_VARIABLE, TOKEN_VARIABLE};
use crate::history::{Record, Verdict, timestamp};
use crate::report::{printable, say, verdict_word};

const BETWEEN_HEARTBEATS: Duration = Duration::from_millis(250);
/// A worker that has not rolled back by then is killed, which leaves that to its guardian.
const STOP_PATIENCE: Duration = Duration::from_secs(15);
const LAST_WORDS: u64 = 500;

pub async fn supervise(runs: Arc<Runs>, live: Arc<Live>, order: Order) {
    let why = match follow(&runs, &live, &order).await {
        Ok((status, words)) => format!("the run's process ended with {status}. {words}"),
        Err(error) => format!("{error:#}"),
    };
    let why = why.trim_end();
    live.progress
        .send_modify(|progress| match &mut progress.tally {
            Some(tally) => tally.end(timestamp(SystemTime::now()), why),
            None => drop(progress.refusal.get_or_insert(Code::Failed.because(why))),
        });
    runs.retire(&live.id, live.progress.borrow().tally.as_ref());
    live.progress.send_modify(|progress| {
        progress.has_ended = true;
        say(printable(&epitaph(progress, &order)));
    });
}

/// Gives the worker's status, and the end of what it wrote to standard error.
async fn follow(runs: &Runs, live: &Live, order: &Order) -> Result<(ExitStatus, String)> {
    // Not a pipe, which would break under a worker that outlives a killed daemon.
    let stderr = runs.store.scratch_file()?;
    let mut worker = start(&stderr)?;
    let mut input = worker.stdin.take().context("the worker has no input")?;
    let output = worker.stdout.take().context("the worker has no output")?;
    let mut lines = BufReader::new(output).lines();

    let has_faults = || (live.view()).is_none_or(|run| run.state.may_have_faults());
    let steer = async {
        let mut order = serde_json::to_vec(order)?;
        order.push(b'\n');
        let _its_exit_says_why = input.write_all(&order).await;
        let mut beats = tokio::time::interval(BETWEEN_HEARTBEATS);
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut deadline = None;
        while !deadline.is_some_and(|deadline| Instant::now() > deadline && has_faults()) {
            let word = tokio::select! {
                _ = beats.tick() => HEARTBEAT,
                () = live.must_stop.notified() => {
                    deadline.get_or_insert(Instant::now() + STOP_PATIENCE);
                    STOP
                }
            };
            let _its_exit_says_why = input.write_all(&[word]).await;
        }
        anyhow::Ok(())
    };
    let listen = async {
        while let Some(line) = lines.next_line().await? {
            live.progress
                .send_if_modified(|progress| hear(&line, progress, runs, order));
            if runs.events.receiver_count() > 0 && line.starts_with("{\"event\"") {
                let _nobody_listens = runs.events.send((live.id.clone(), line.into()));
            }
            // A busy worker must not keep the daemon from the others' heartbeats.
            tokio::task::consume_budget().await;
        }
        anyhow::Ok(())
    };
    tokio::select! {
        biased;
        steered = steer => steered.and_then(|()| Ok(worker.start_kill()?))?,
        listened = listen => listened?,
    }
    Ok((worker.wait().await?, last_words(&stderr)))
}

fn start(stderr: &File) -> Result<Child> {
    // This link outlasts an upgrade. In a group of its own, Ctrl-C reaches it only through us.
    Command::new("/proc/self/exe")
        .arg0("pgchaos")
        .arg("daemon-worker")
        .process_group(0)
        // What it starts would inherit these.
        .env_remove(TOKEN_VARIABLE)
        .env_remove(DSN_VARIABLE)
        .env_remove("NOTIFY_SOCKET")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(stderr.try_clone()?)
        .spawn()
        .context("cannot start the run's process")
}

/// Whether the run has just armed.
fn hear(line: &str, progress: &mut Progress, runs: &Runs, order: &Order) -> bool {
    let had_armed = progress.has_armed();
    match (serde_json::from_str::<Record>(line), &mut progress.tally) {
        (Ok(record), Some(tally)) => tally.take(&record),
        (Ok(first), None) => {
            progress.tally = Tally::begin(&first, order.r#type(), &order.caller.name);
            // So that the next start knows of it, should this daemon die.
            if let Some(Err(error)) = (progress.tally.as_ref()).map(|it| runs.store.save(&it.run)) {
                tracing::warn!("{error:#}");
            }
        }
        (Err(_), tally) => match serde_json::from_str(line) {
            Ok(Message::Refused(refusal)) => (*tally, progress.refusal) = (None, Some(refusal)),
            Ok(Message::Judged(judged)) => {
                if let Some(Tally { run, .. }) = tally {
                    run.exit = Some(judged.exit);
                    (run.findings, run.notes, run.doubts) =
                        (judged.findings, judged.notes, judged.doubts);
                }
            }
            Err(error) => tracing::warn!("cannot read what a run said: {error}"),
        },
    }
    let has_just_armed = progress.has_armed() && !had_armed;
    if has_just_armed && let Some(Tally { run, .. }) = &progress.tally {
        let (id, name, target, caller) = (&run.id, &run.name, &run.target, &run.caller);
        say(printable(&format!(
            "{id}: armed {name} on {target}, for {caller}"
        )));
    }
    has_just_armed
}

fn epitaph(progress: &Progress, order: &Order) -> String {
    let Some(Tally { run, .. }) = &progress.tally else {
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

fn last_words(stderr: &File) -> String {
    let length = stderr.metadata().map_or(0, |found| found.len());
    let mut tail = vec![0; length.min(LAST_WORDS) as usize];
    let _then_zeros = stderr.read_exact_at(&mut tail, length.saturating_sub(LAST_WORDS));
    let tail = String::from_utf8_lossy(&tail);
    let complaint = ["error: ", "panicked at"].map(|mark| tail.rfind(mark));
    complaint
        .into_iter()
        .flatten()
        .min()
        .map_or("", |start| &tail[start..])
        .into()
}
