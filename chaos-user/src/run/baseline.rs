//! The time before the first fault, which must find the agents well.

use std::time::Duration;

use anyhow::Result;

use super::session::Session;
use crate::experiment::{Connections, Fault};
use crate::faults::Pattern;
use crate::history::counted;
use crate::kernel::now;

/// How long started agents get to connect before the faults begin without them.
const TIME_TO_CONNECT: Duration = Duration::from_secs(5);
/// The same, where tasks wait for them: a framework can take this long to load on a busy host.
const TIME_TO_LOAD: Duration = Duration::from_secs(30);
const TIME_TO_LOG_IN: Duration = Duration::from_secs(1);

/// Whether it is due at once, and can only act on connections that are open by then.
pub fn needs_connections(fault: &Fault) -> bool {
    fault.at.is_zero()
        && (Pattern::of(fault) == Pattern::Sweeps || fault.connections == Connections::Existing)
}

impl Session<'_> {
    /// False if the faults must not begin.
    pub async fn watch_baseline(&mut self, agents_start_later: bool) -> Result<bool> {
        let ends = now() + self.plan.baseline;
        if self.swarm.is_some() {
            if agents_start_later {
                return Ok(true);
            }

            self.wait_for_work_to_begin().await?;
            let patience = now() + TIME_TO_CONNECT;
            self.wait_for(patience, Self::have_all_connected).await?;
            self.wait_for(patience.min(now() + TIME_TO_LOG_IN), |session| {
                session.vitals.have_all_been_answered()
            })
            .await?;
            self.wait_for(patience, |session| {
                session.probe.is_none() || session.probe_passes == Some(true)
            })
            .await?;
        }
        self.phase = ("baseline", Some(ends));
        self.wait_for(ends, |_| false).await?;
        self.wait_for(Duration::MAX, |session| {
            session.probe.is_none() || session.probe_passes.is_some()
        })
        .await?;
        if self.must_stop {
            return Ok(false);
        }
        let Some(ailment) = self.baseline_ailment() else {
            return Ok(true);
        };
        self.log.doubt(&format!(
            "the baseline was unhealthy, so nothing was injected: {ailment}"
        ));
        Ok(false)
    }

    fn have_all_connected(&self) -> bool {
        let needy = self.plan.faults.iter().filter(|it| needs_connections(it));
        let mut services = needy.map(|fault| self.plan.service_id(&fault.service));
        self.vitals.have_all_connected() && services.all(|it| self.vitals.have_all_connected_to(it))
    }

    async fn wait_for_work_to_begin(&mut self) -> Result<()> {
        let has_none_waiting = |session: &Self| session.log.story.tasks.counts.pending == 0;
        self.wait_for(now() + TIME_TO_LOAD, |session| {
            has_none_waiting(session) || session.vitals.have_all_connected()
        })
        .await?;
        if self.plan.baseline.is_zero() {
            return Ok(());
        }
        self.wait_for(now() + TIME_TO_CONNECT, |session| {
            has_none_waiting(session) || !session.log.story.tasks.all.is_empty()
        })
        .await
    }

    fn baseline_ailment(&self) -> Option<String> {
        let count = self.headcount();
        let crashed = self.log.story.agents.iter().find(|(_, agent)| {
            agent
                .exits
                .iter()
                .any(|exit| exit.signal.is_some() || exit.code.is_some_and(|code| code != 0))
        });
        let is_failing = count.unhealthy > 0
            && (count.healthy == 0
                || self
                    .abort
                    .as_ref()
                    .is_some_and(|abort| abort.holds_for(count)));
        if self.probe_passes == Some(false) {
            Some("the health check fails".into())
        } else if let Some((name, _)) = crashed.filter(|_| count.unhealthy > 0) {
            Some(format!(
                "{name} exited with a failure; its output is in {name}.log"
            ))
        } else {
            is_failing.then(|| {
                format!(
                    "{} exited or got no answer from the server",
                    counted(count.unhealthy as u64, "agent")
                )
            })
        }
    }
}
