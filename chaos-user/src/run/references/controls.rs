//! Runs of one test without a fault. A test that fails or flakes by itself can blame no fault.

use std::path::PathBuf;

use anyhow::Result;

use super::{Comparing, NoReferences};
use crate::experiment::Plan;
use crate::history::{TestOutcome, TestRun};
use crate::run::trial::{Fixture, Runners, Trial};

pub struct Controls<'a> {
    /// It names the test.
    pub plan: &'a Plan,
    pub fixture: &'a Fixture,
    /// Each run gets a folder in it.
    pub out: PathBuf,
    pub runners: Runners,
}

impl Controls<'_> {
    /// How many must pass before a failure under a fault counts.
    pub const USUAL: u32 = 3;

    /// Fails with [`NoReferences`] unless the test passes in each of these runs, counted from 1.
    pub async fn require_passes(&self, runs: std::ops::RangeInclusive<u32>) -> Result<()> {
        for number in runs {
            let out = self.out.join(number.to_string());
            let trial = Trial {
                plan: Plan {
                    name: format!("{}-control-{number}", self.plan.name),
                    hypothesis: None,
                    faults: Vec::new(),
                    end_early: false,
                    map_page: None,
                    ..self.plan.clone()
                },
                comparing: Comparing::Test,
                fixture: self.fixture,
                out: out.clone(),
                runners: self.runners.clone(),
            };
            let result = trial.run().await?.ok_or(NoReferences::Stopped)?;
            let suite = result.run_state.suite.as_ref();
            let test = suite.and_then(|it| it.tests.first());
            let test = test.filter(|it| it.began.is_some());
            let why = match test.and_then(TestRun::result) {
                Some(ended) if ended.outcome == TestOutcome::Passed => continue,
                Some(ended) if ended.outcome == TestOutcome::Skipped => "it was skipped".into(),
                Some(ended) => format!("it failed with {}", ended.describe()),
                None => result
                    .problems()
                    .join("; ")
                    .replace("nothing was injected: ", ""),
            };
            let why = format!(
                "the test does not always pass alone, without a fault: {why}. Its output is in {}",
                out.display()
            );
            return Err(NoReferences::Unusable(why).into());
        }
        Ok(())
    }
}
