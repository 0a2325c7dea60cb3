//! Runs the cells side by side, and the failing ones again.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::Campaign;
use super::controls::ControlRuns;
use super::jobs::room_for_another;
use crate::experiment::{Plan, When};
use crate::explore::coverage::{limits_reached, writes_only_noise};
use crate::explore::map::Cell;
use crate::explore::point::{InjectionPoint, slug_of_test};
use crate::explore::progress::Progress;
use crate::explore::reaches::recorded_stack;
use crate::explore::show::{REPROS, write};
use crate::explore::suite::has_a_stand_in;
use crate::history::{Verdict, counted};
use crate::report::printable;
use crate::run::{Comparing, Controls, Fixture, NoReferences, Trial, TrialResult};

/// A busy host can make one run inconclusive.
const RUNS_TO_CONCLUDE: u32 = 2;

impl Campaign<'_> {
    pub(super) async fn run_cells(
        &mut self,
        fixture: &Fixture,
        comparing: &Comparing,
    ) -> Result<()> {
        let (mut progress, controls) = (Progress::begin(self.jobs.least), ControlRuns::default());
        let (mut running, mut busy) = (FuturesUnordered::new(), Vec::new());
        let (mut failure, mut has_room, mut lengths) = (Ok(()), false, HashMap::new());
        loop {
            while (std::mem::take(&mut has_room) || running.len() < self.jobs.least)
                && failure.is_ok()
                && !self.runners.stop.has_changed().unwrap_or(true)
                && let Some(point) = self.next_due(&busy, &lengths)
            {
                let under_way = busy.iter().filter(|it| it.0 == point).count() as u32;
                let run = self.map.cell(&point).map_or(0, |cell| cell.runs) + under_way + 1;
                let name = self.name_for(&point, &busy);
                let folder = format!("cells/{name}/{run}");
                let outcome = self.run_cell(&point, &folder, (fixture, comparing), &controls);
                busy.push((point.clone(), name));
                let began = Instant::now();
                running.push(async move { (point, folder, began, outcome.await) });
            }
            let may_grow = running.len() < self.jobs.most;
            let ended = tokio::select! {
                ended = running.next() => ended,
                () = room_for_another(), if may_grow => {
                    has_room = true;
                    continue;
                }
            };
            // Even after a failure, each trial that has begun is seen to its end.
            let Some((point, folder, began, outcome)) = ended else {
                return failure;
            };
            if let Some(index) = busy.iter().position(|it| it.0 == point) {
                lengths.insert(busy.swap_remove(index).1, began.elapsed());
            }
            let taken = match outcome {
                Ok(Some(mut outcome)) => {
                    let (report, references) = (&mut outcome.report, comparing.references());
                    let doubt =
                        references.and_then(|it| writes_only_noise(&self.map, &point, &it.data));
                    if let Some(doubt) = doubt.filter(|_| report.verdict == Verdict::Held) {
                        report.verdict = Verdict::Inconclusive;
                        report.doubts.push(doubt);
                    }
                    (self.save_inputs().await)
                        .and_then(|()| self.take(&point, &folder, outcome, &mut progress))
                }
                Ok(None) => Ok(()),
                Err(error) => match error.downcast() {
                    Ok(NoReferences::Unusable(why)) => self.give_up_on(&point, why, &progress),
                    Ok(NoReferences::Stopped) => Ok(()),
                    Err(error) => Err(error),
                },
            };
            failure = failure.and(taken);
        }
    }

    /// `None` if it was stopped. It fails with [`NoReferences`] if its test is of no use.
    fn run_cell<'run>(
        &self,
        point: &InjectionPoint,
        folder: &str,
        (fixture, comparing): (&'run Fixture, &Comparing),
        controls: &'run ControlRuns,
    ) -> impl Future<Output = Result<Option<TrialResult>>> + use<'run> {
        let plan = self.template.experiment(&self.map, point);
        let (out, runners) = (self.options.out.clone(), self.runners.clone());
        let (folder, comparing, test) = (out.join(folder), comparing.clone(), point.test.clone());
        let has_failed = (self.map.cell(point)).is_some_and(|it| it.verdict == Verdict::Failed);
        let hits_whole_server = point.kind.hits_whole_server();
        async move {
            let plan = Plan {
                map_page: Some("../../../map.html".into()),
                ..plan?
            };
            // It runs as its repro would, on a server and with references of its own.
            let own_server = Fixture::Own(None);
            let (comparing, its_fixture) = match fixture {
                Fixture::Clones(_) if hits_whole_server => (Comparing::Alone, &own_server),
                _ => (comparing, fixture),
            };
            let trial = Trial {
                plan: plan.clone(),
                comparing,
                fixture: its_fixture,
                out: folder,
                runners: runners.clone(),
            };
            let result = trial.run().await?;
            if let Some((test, result)) = test.zip(result.as_ref()) {
                let needed = ControlRuns::needed(result.report.verdict, has_failed);
                let runs = Controls {
                    plan: &plan,
                    fixture,
                    out: out.join("references").join(slug_of_test(&test)),
                    runners,
                };
                controls.require(&test, runs, needed).await?;
            }
            Ok(result)
        }
    }

    /// The cells of a test that fails by itself go to the next test that reaches their statements.
    fn give_up_on(
        &mut self,
        point: &InjectionPoint,
        why: String,
        progress: &Progress,
    ) -> Result<()> {
        let (Some(tests), Some(test)) = (&mut self.map.tests, &point.test) else {
            return Ok(());
        };
        if tests.unusable.insert(test.clone(), why).is_none() {
            progress.say(&format!("         left out: {}", printable(test)));
        }
        for cell in self
            .map
            .cells
            .extract_if(.., |it| it.point.test == point.test)
        {
            let repro = cell.repro.map(|it| self.options.out.join(it));
            let _most_have_none = repro.map(std::fs::remove_file);
        }
        self.save()
    }

    /// First runs come first. Of the others the longest does, so that the map does not end by waiting for it.
    fn next_due(
        &self,
        busy: &[(InjectionPoint, String)],
        lengths: &HashMap<String, Duration>,
    ) -> Option<InjectionPoint> {
        let mut under_way = Vec::from_iter(busy.iter().map(|it| &it.0));
        let mut due = self.wanted().filter(|point| {
            let index = under_way.iter().position(|it| it == point);
            index.map(|index| under_way.swap_remove(index)).is_none()
        });
        let first = due.next()?;
        if self.map.cell(first).is_none() {
            return Some(first.clone());
        }
        let length = |point| lengths.get(self.map.cell(point)?.name());
        let longest = std::iter::once(first)
            .chain(due)
            .min_by_key(|it| Reverse(length(it)));
        longest.cloned()
    }

    /// Two cells in one folder would read each other's reports.
    fn name_for(&self, point: &InjectionPoint, busy: &[(InjectionPoint, String)]) -> String {
        if let Some(cell) = self.map.cell(point) {
            return cell.name().into();
        }
        let (slug, mut number) = (point.slug(), 1);
        let mut name = slug.clone();
        while self.map.cells.iter().any(|cell| cell.name() == name)
            || busy.iter().any(|(_, other)| *other == name)
        {
            number += 1;
            name = format!("{slug}-{number}");
        }
        name
    }

    /// One entry for each run that is still due: first runs come before second ones.
    fn wanted(&self) -> impl Iterator<Item = &InjectionPoint> {
        let cells = &self.map.cells;
        // The user's condition for giving up holds for the whole exploration.
        let has_aborted = cells.iter().any(|cell| cell.verdict == Verdict::Aborted);
        let again = cells.iter().flat_map(|cell| {
            let runs = match cell.verdict {
                Verdict::Failed => self.options.runs,
                Verdict::Inconclusive if !self.map.has_missed(cell) => RUNS_TO_CONCLUDE,
                _ => 0,
            };
            (cell.runs..runs).map(|_| &cell.point)
        });
        let all = self.map.left.iter().chain(again);
        all.filter(move |_| !has_aborted)
    }

    fn take(
        &mut self,
        point: &InjectionPoint,
        folder: &str,
        TrialResult {
            report: outcome,
            heard,
            run_state,
            ..
        }: TrialResult,
        progress: &mut Progress,
    ) -> Result<()> {
        let is_first_run = self.map.cell(point).is_none();
        if outcome.verdict == Verdict::Inconclusive
            && is_first_run
            && has_a_stand_in(&self.map, point)
            && let Some(tests) = &mut self.map.tests
        {
            tests.passed_over.push(point.clone());
            return self.save();
        }
        let hit = run_state.hits.first().map(|it| it.stack.clone());
        let stack = hit.filter(|it| !it.is_empty());
        let stack = stack.unwrap_or_else(|| recorded_stack(&self.map, point));
        let mut stack = stack.into_iter().filter(|_| point.when != When::Request);
        let known = self.map.statements.len();
        self.note_limit(limits_reached(&heard));
        // With `[compare]`, the statements come from the first reference alone.
        if self.map.work.is_none() && self.map.learn(heard, Some(point)) {
            let news = counted((self.map.statements.len() - known) as u64, "statement");
            progress.say(&format!("         {news} joined the map"));
        }
        let mut cell = Cell {
            point: point.clone(),
            source: stack.next(),
            callers: stack.collect(),
            verdict: outcome.verdict,
            findings: outcome.findings,
            doubts: outcome.aborted.into_iter().chain(outcome.doubts).collect(),
            noted: self.template.left_to_other_cells(&outcome.notes),
            runs: 1,
            failed_runs: (outcome.verdict == Verdict::Failed).into(),
            report: format!("{folder}/report.html"),
            repro: None,
        };
        if let Some(earlier) = self.map.cell(point) {
            let counts = (earlier.runs + 1, earlier.failed_runs + cell.failed_runs);
            // A later run that passes does not erase a finding.
            if earlier.verdict == Verdict::Failed {
                cell = earlier.clone();
            } else if cell.noted.is_empty() && !earlier.noted.is_empty() {
                (cell.noted, cell.report) = (earlier.noted.clone(), earlier.report.clone());
            }
            (cell.runs, cell.failed_runs) = counts;
        }
        if cell.verdict == Verdict::Failed && cell.repro.is_none() {
            cell.repro = Some(self.write_repro(&cell)?);
        }
        match self
            .map
            .cells
            .iter_mut()
            .find(|known| known.point == *point)
        {
            Some(known) => *known = cell,
            None => self.map.cells.push(cell),
        }
        self.save()?;

        let (done, left) = (self.map.cells.len(), self.map.left.len());
        let first_run = self.map.cell(point).filter(|cell| cell.runs == 1);
        progress.trial_ended(first_run, (done, done + left), self.wanted().count());
        Ok(())
    }

    fn write_repro(&self, cell: &Cell) -> Result<String> {
        let (out, point) = (&self.options.out, &cell.point);
        let (home, name) = (out.join(REPROS), format!("{REPROS}/{}.toml", cell.name()));
        self.invoker.create_dir_all(&home)?;
        let text = (self.template).repro(&self.map, point, &cell.finding_kinds(), &home);
        write(&out.join(&name), &text, &self.invoker)?;
        Ok(name)
    }
}
