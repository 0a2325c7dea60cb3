//! Makes the reference runs. The first comes alone: it tells a script from a worker, and shows whom
//! the agents call before they are run many times.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::join;

use super::snapshots::{AGAIN, END, START};
use super::unusable::{unhooked_pytest, why_unusable};
use super::{Comparing, References};
use crate::checks::RunState;
use crate::experiment::Plan;
use crate::history::{Course, ExpectedAnswers, ExpectedCalls, Work};
use crate::observe::{ExpectedData, Snapshot};
use crate::run::trial::{Fixture, Runners, Trial, TrialResult};

/// The runs without faults give nothing to compare with, or were stopped. That is no finding.
#[derive(Debug)]
pub enum NoReferences {
    Unusable(String),
    Stopped,
}

impl fmt::Display for NoReferences {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unusable(why) => why,
            Self::Stopped => "the runs without faults were stopped",
        })
    }
}

impl std::error::Error for NoReferences {}

pub struct Learning<'a> {
    pub plan: &'a Plan,
    pub fixture: &'a Fixture,
    /// A private folder for the snapshots.
    pub folder: PathBuf,
    /// Where each run's history and output go.
    pub outs: [PathBuf; 3],
    /// The least length of a worker's first run.
    pub record: Option<Duration>,
    pub side_by_side: bool,
    pub may_be_a_suite: bool,
    pub runners: Runners,
}

pub struct FirstReference {
    pub result: TrialResult,
    pub course: Course,
}

impl Learning<'_> {
    pub async fn first(&self) -> Result<FirstReference> {
        let result = self.run(0, None).await?;
        let course = course_of(&result.run_state, None);
        Ok(FirstReference { result, course })
    }

    pub async fn complete(&self, first: &FirstReference) -> Result<References> {
        let (second, third) = (
            self.run(1, Some(first.course)),
            self.run(2, Some(first.course)),
        );
        let (second, third) =
            match self.side_by_side && first.result.run_state.load.fixed_port.is_none() {
                true => join(second, third).await,
                false => (Ok(second.await?), third.await),
            };
        let (second, third) = (second?.run_state, third?.run_state);
        let runs = [&first.result.run_state, &second, &third];
        let calls = ExpectedCalls::learn(&runs.map(|run| run.calls.first_run()));
        let answers = ExpectedAnswers::learn(&runs.map(|run| &run.load));
        let mut course = runs
            .iter()
            .fold(first.course, |it, run| course_of(run, Some(it)));

        let has_run_twice = third.ran_again.is_some() && third.unfinished.is_none();
        let may_be_repeatable = has_run_twice
            && third.failed_loudly().is_none()
            && !third.calls.repeated_by_second_run();
        let (folder, ignore) = (self.folder.clone(), self.plan.ignored().to_vec());
        let learn = move || learn_data(&folder, &ignore, may_be_repeatable);
        let data;
        (data, course.is_repeatable) = tokio::task::spawn_blocking(learn).await??;
        Ok(References {
            course,
            data,
            calls,
            answers: self.plan.load.as_ref().map(|_| answers),
            folder: self.folder.clone(),
        })
    }

    async fn run(&self, index: usize, course: Option<Course>) -> Result<TrialResult> {
        let folder = self.folder.join(index.to_string());
        std::fs::create_dir(&folder)?;
        let record = self.record.filter(|_| course.is_none());
        let trial = Trial {
            plan: Plan {
                name: format!("{}-reference-{}", self.plan.name, index + 1),
                hypothesis: None,
                faults: Vec::new(),
                duration: record.unwrap_or(self.plan.duration),
                baseline: Duration::ZERO,
                settle: Duration::ZERO,
                end_early: record.is_none(),
                transcribes: true,
                ..self.plan.clone()
            },
            comparing: Comparing::Reference {
                folder,
                course,
                runs_twice: index == 2 && course.is_some_and(|it| it.work == Work::Script),
                may_be_a_suite: self.may_be_a_suite && index == 0,
            },
            fixture: self.fixture,
            out: self.outs[index].clone(),
            runners: self.runners.clone(),
        };
        let result = trial.run().await?.ok_or(NoReferences::Stopped)?;
        let unhooked = unhooked_pytest(&result, &self.outs[index]);
        let unhooked = unhooked.filter(|_| self.may_be_a_suite && self.plan.has_hooks());
        match unhooked.or_else(|| why_unusable(&result, index, self.fixture, &self.outs[index])) {
            Some(why) => Err(NoReferences::Unusable(why).into()),
            None => Ok(result),
        }
    }
}

/// This run's course, or the slower of it and an `earlier` one.
fn course_of(run: &RunState, earlier: Option<Course>) -> Course {
    let own = if run.suite.is_some() {
        Work::Suite
    } else if run.plan.load.is_some() {
        Work::Server
    } else if run
        .agents
        .values()
        .any(|it| it.was_stopped || it.exits.len() > 1)
    {
        Work::Worker
    } else {
        Work::Script
    };
    let work = earlier.map_or(own, |it| it.work);
    let exits = run.agents.values().filter_map(|agent| agent.exits.first());
    let ended = match work {
        Work::Script | Work::Suite => exits.map(|exit| exit.at).fold(0.0, f64::max),
        Work::Worker => run.data.changed.unwrap_or(0.0),
        Work::Server => (run.data.changed.unwrap_or(0.0)).max(run.load.ended.unwrap_or(0.0)),
    };
    let lasts = (ended - run.armed.unwrap_or(0.0)).max(0.0);
    Course {
        work,
        is_repeatable: false,
        lasts: lasts.max(earlier.map_or(0.0, |it| it.lasts)),
        longest_pause: (run.data.longest_pause).max(earlier.map_or(0.0, |it| it.longest_pause)),
    }
}

/// Also gives whether the second run, if it is to be looked at, left the data as it was.
fn learn_data(
    folder: &Path,
    ignore: &[String],
    has_second_run: bool,
) -> Result<(ExpectedData, bool)> {
    let open = |index: usize, name| Snapshot::open(&folder.join(index.to_string()).join(name));
    let ends = [open(0, END)?, open(1, END)?, open(2, END)?];
    let data = ExpectedData::learn(&open(0, START)?, &ends, ignore)?;
    let is_unchanged = has_second_run
        && data
            .compare(&open(2, AGAIN)?, false)?
            .differences
            .is_empty();
    Ok((data, is_unchanged))
}
