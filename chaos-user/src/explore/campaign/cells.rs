//! Runs the cells side by side, and the failing ones again.

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::Campaign;
use crate::experiment::Plan;
use crate::explore::coverage::{limits_reached, writes_only_noise};
use crate::explore::map::{Cell, InjectionPoint};
use crate::explore::progress::Progress;
use crate::explore::show::{REPROS, write};
use crate::history::{Verdict, counted};
use crate::run::{Comparing, Fixture, Trial, TrialResult};

/// A busy host can make one run inconclusive.
const RUNS_TO_CONCLUDE: u32 = 2;

impl Campaign<'_> {
    pub(super) async fn run_cells(
        &mut self,
        fixture: &Fixture,
        comparing: &Comparing,
    ) -> Result<()> {
        let mut progress = Progress::begin();
        let (mut running, mut busy) = (FuturesUnordered::new(), Vec::new());
        let mut failure = Ok(());
        loop {
            while running.len() < self.jobs
                && failure.is_ok()
                && !self.stop.has_changed().unwrap_or(true)
                && let Some(point) = self.next_due(&busy)
            {
                let run = self.map.cell(&point).map_or(1, |cell| cell.runs + 1);
                let name = self.name_for(&point, &busy);
                let folder = format!("cells/{name}/{run}");
                let (out, stop) = (self.options.out.join(&folder), self.stop.clone());
                let trial = (self.template.experiment(&self.map, &point)).map(|plan| Trial {
                    plan: Plan {
                        map_page: Some("../../../map.html".into()),
                        ..plan
                    },
                    comparing: comparing.clone(),
                    fixture,
                    out,
                    stop,
                });
                busy.push((point.clone(), name));
                let outcome = async move { trial?.run().await };
                running.push(async move { (point, folder, outcome.await) });
            }
            // Even after a failure, each trial that has begun is seen to its end.
            let Some((point, folder, outcome)) = running.next().await else {
                return failure;
            };
            busy.retain(|(other, _)| *other != point);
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
                stopped_or_failed => stopped_or_failed.map(drop),
            };
            failure = failure.and(taken);
        }
    }

    fn next_due(&self, busy: &[(InjectionPoint, String)]) -> Option<InjectionPoint> {
        let is_idle = |point: &&InjectionPoint| busy.iter().all(|(other, _)| other != *point);
        self.wanted().find(is_idle).cloned()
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
            ..
        }: TrialResult,
        progress: &mut Progress,
    ) -> Result<()> {
        let known = self.map.statements.len();
        self.note_limit(limits_reached(&heard));
        if self.map.learn(heard, Some(point)) {
            let news = counted((self.map.statements.len() - known) as u64, "statement");
            progress.say(&format!("         {news} joined the map"));
        }
        let mut cell = Cell {
            point: point.clone(),
            source: None,
            callers: Vec::new(),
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
