//! A live run, as its supervisor and the requests about it share it.

use std::sync::Arc;

use tokio::sync::{Notify, watch};

use super::error::{ApiError, Code};
use super::metrics::Totals;
use super::run::Run;
use super::run_tracker::RunTracker;

pub struct Live {
    pub id: Arc<str>,
    /// Its receivers are woken only when the run arms or ends.
    pub(super) status: watch::Sender<LiveStatus>,
    pub(super) must_stop: Notify,
}

#[derive(Default)]
pub struct LiveStatus {
    /// `None` until the worker has accepted the request, and again if it refuses after all.
    pub tracker: Option<RunTracker>,
    pub refusal: Option<ApiError>,
    pub has_ended: bool,
}

impl LiveStatus {
    pub fn has_armed(&self) -> bool {
        (self.tracker.as_ref()).is_some_and(|tracker| tracker.run.expires.is_some())
    }
}

impl Live {
    pub fn new(id: String) -> Self {
        Self {
            id: id.into(),
            status: watch::Sender::default(),
            must_stop: Notify::new(),
        }
    }

    pub fn view(&self) -> Option<Run> {
        let status = self.status.borrow();
        status.tracker.as_ref().map(RunTracker::view)
    }

    pub fn totals(&self) -> Option<Totals> {
        // Until it arms, it may yet be refused, and a counter must never go down.
        let status = self.status.borrow();
        (status.tracker.as_ref().map(RunTracker::totals)).filter(|_| status.has_armed())
    }

    pub fn stop(&self) {
        self.must_stop.notify_one();
    }

    /// The answer to the request that started it. Dropped before that, it stops the run, whose id
    /// nobody would learn.
    pub async fn armed(&self) -> Result<Run, ApiError> {
        struct StopUnlessAnswered<'a>(&'a Live);
        impl Drop for StopUnlessAnswered<'_> {
            fn drop(&mut self) {
                self.0.stop();
            }
        }
        let guard = StopUnlessAnswered(self);
        (self.wait_until(|status| status.has_ended || status.has_armed())).await;
        std::mem::forget(guard);

        let status = self.status.borrow();
        match (&status.refusal, self.view()) {
            (Some(refusal), _) => Err(refusal.clone()),
            // An experiment whose baseline was unhealthy never arms, and has its verdict.
            (_, Some(run)) if status.has_armed() => Ok(run),
            (_, Some(run)) if run.verdict.is_some() && run.errors.is_empty() => Ok(run),
            (_, Some(run)) if !run.errors.is_empty() => {
                Err(Code::Failed.because(run.errors.join("; ")))
            }
            _ => Err(Code::Failed.because("the run was stopped before its fault was armed")),
        }
    }

    /// `None` if it was refused.
    pub async fn ended(&self) -> Option<Run> {
        self.wait_until(|status| status.has_ended).await;
        self.view()
    }

    async fn wait_until(&self, condition: fn(&LiveStatus) -> bool) {
        let _we_hold_the_sender = self.status.subscribe().wait_for(condition).await.is_ok();
    }
}
