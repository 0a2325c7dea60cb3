//! Keeps count of each test's runs without a fault, which all of its cells share.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use anyhow::Result;
use tokio::sync::Mutex;

use crate::history::Verdict;
use crate::run::{Controls, NoReferences};

/// After a cell has failed in one run and not in another, which is how a flaky test looks too.
const IN_DOUBT: u32 = 10;

/// How many runs have passed, or why the test is of no use.
type Passes = Rc<Mutex<Result<u32, String>>>;

#[derive(Default)]
pub struct ControlRuns(RefCell<HashMap<String, Passes>>);

impl ControlRuns {
    /// How many a cell needs after a run with this verdict, if an earlier run of it has failed or not.
    pub fn needed(verdict: Verdict, has_failed: bool) -> u32 {
        match (verdict, has_failed) {
            (Verdict::Failed, _) => Controls::USUAL,
            (_, true) => IN_DOUBT,
            (Verdict::Inconclusive, _) => 1,
            _ => 0,
        }
    }

    /// Fails with [`NoReferences`] unless the test has passed so often.
    pub async fn require(&self, test: &str, controls: Controls<'_>, needed: u32) -> Result<()> {
        let passes = (self.0.borrow_mut().entry(test.into()))
            .or_insert_with(|| Rc::new(Mutex::new(Ok(0))))
            .clone();
        let mut passes = passes.lock().await;
        let done = passes.clone().map_err(NoReferences::Unusable)?;
        let ended = controls.require_passes(done + 1..=needed).await;
        *passes = match ended.as_ref().map_err(|it| it.downcast_ref()) {
            Ok(()) => Ok(done.max(needed)),
            Err(Some(NoReferences::Unusable(why))) => Err(why.clone()),
            Err(_) => Ok(done),
        };
        ended
    }
}
