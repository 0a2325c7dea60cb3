//! The references of a run that is no cell of `explore`, and so makes its own.

use std::path::Path;

use anyhow::Result;
use tokio::sync::watch;

use super::{Controls, Learning, NoReferences, References};
use crate::checks::some_of;
use crate::experiment::Plan;
use crate::history::{Event, counted};
use crate::run::Signals;
use crate::run::log::Log;
use crate::run::trial::{Fixture, Runners};
use crate::sandbox::Sandbox;

const FOLDER: &str = "references";

/// `None` if there is nothing to compare with. The history then says why.
pub async fn make_references(
    (plan, fixture): (&Plan, &Fixture),
    out: Option<&Path>,
    sandbox: &Sandbox,
    log: &mut Log,
    signals: &mut Signals,
) -> Result<Option<References>> {
    let folder = sandbox.make_private_folder()?;
    let (stopper, stop) = watch::channel(());
    let learning = Learning {
        plan,
        fixture,
        outs: ["1", "2", "3"].map(|it| out.unwrap_or(&folder).join(FOLDER).join(it)),
        folder,
        record: None,
        side_by_side: false,
        may_be_a_suite: false,
        runners: Runners::new(stop),
    };
    log.record(Event::MakingReferences);
    log.flush();
    let learn = async {
        let first = learning.first().await?;
        let hosts = first.result.run_state.calls.other_hosts();
        if !hosts.is_empty() {
            let hosts = some_of(&hosts);
            log.note(&format!(
                "the agents reach {hosts}, beyond this host, and will be run up to five more times"
            ));
            log.flush();
        }
        learning.complete(&first).await
    };
    let learnt = until_a_signal(learn, stopper, signals).await;
    learning.runners.dismiss().await;
    let Some(references) = usable(learnt, log)? else {
        return Ok(None);
    };
    let noise = references.data.noise();
    if !noise.is_empty() {
        let count = counted(noise.len() as u64, "value");
        log.note(&format!(
            "{count} left out of the comparison as noise: {}",
            noise.join("; ")
        ));
    }
    references.notes().iter().for_each(|note| log.note(note));
    Ok(Some(references))
}

/// Whether the plan's test passes without faults. If not, the history says why.
pub async fn check_test(
    plan: &Plan,
    out: Option<&Path>,
    sandbox: &Sandbox,
    log: &mut Log,
    signals: &mut Signals,
) -> Result<bool> {
    let (stopper, stop) = watch::channel(());
    let controls = Controls {
        plan,
        fixture: &Fixture::Own(plan.postgres.server.dsn().cloned()),
        out: out.unwrap_or(&sandbox.make_private_folder()?).join(FOLDER),
        runners: Runners::new(stop),
    };
    log.record(Event::MakingReferences);
    log.flush();
    let passes = controls.require_passes(1..=Controls::USUAL);
    let passed = until_a_signal(passes, stopper, signals).await;
    controls.runners.dismiss().await;
    Ok(usable(passed, log)?.is_some())
}

/// At a signal, the runs are told to stop and are then waited for.
async fn until_a_signal<T>(
    runs: impl Future<Output = T>,
    stopper: watch::Sender<()>,
    signals: &mut Signals,
) -> (T, Option<&'static str>) {
    let mut runs = std::pin::pin!(runs);
    tokio::select! {
        ended = &mut runs => (ended, None),
        signal = signals.next() => {
            stopper.send_replace(());
            (runs.await, Some(signal))
        }
    }
}

fn usable<T>(ended: (Result<T>, Option<&str>), log: &mut Log) -> Result<Option<T>> {
    match ended {
        (_, Some(signal)) => log.record(Event::Interrupted {
            signal: signal.into(),
        }),
        (Err(error), _) if error.is::<NoReferences>() => {
            log.doubt(&format!("nothing was injected: {error}"))
        }
        (learnt, _) => return learnt.map(Some),
    }
    Ok(None)
}
