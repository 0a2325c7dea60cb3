//! The references of a run that is no cell of `explore`, and so makes its own.

use std::path::Path;

use anyhow::Result;
use tokio::sync::watch;

use super::{Learning, NoReferences, References};
use crate::checks::some_of;
use crate::experiment::Plan;
use crate::history::{Event, counted};
use crate::run::Signals;
use crate::run::log::Log;
use crate::run::trial::Fixture;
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
        stop,
    };
    log.record(Event::MakingReferences);
    log.flush();
    let (learnt, signal) = {
        let mut learn = std::pin::pin!(async {
            let first = learning.first().await?;
            let hosts = first.result.run_state.calls.other_hosts();
            if !hosts.is_empty() {
                let hosts = some_of(&hosts);
                log.note(&format!("the agents reach {hosts}, beyond this host, and will be run up to five more times"));
                log.flush();
            }
            learning.complete(&first).await
        });
        tokio::select! {
            learnt = &mut learn => (learnt, None),
            signal = signals.next() => {
                stopper.send_replace(());
                (learn.await, Some(signal.to_string()))
            }
        }
    };
    match (learnt, signal) {
        (_, Some(signal)) => log.record(Event::Interrupted { signal }),
        (Err(error), _) if error.is::<NoReferences>() => {
            log.doubt(&format!("nothing was injected: {error}"))
        }
        (Err(error), _) => return Err(error),
        (Ok(references), _) => {
            let noise = references.data.noise();
            if !noise.is_empty() {
                let count = counted(noise.len() as u64, "value");
                log.note(&format!(
                    "{count} left out of the comparison as noise: {}",
                    noise.join("; ")
                ));
            }
            references.notes().iter().for_each(|note| log.note(note));
            return Ok(Some(references));
        }
    }
    Ok(None)
}
