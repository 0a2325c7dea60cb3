//! The runs without faults, from which the statements are learnt: one recording, or three references.

use anyhow::Result;

use super::jobs::Jobs;
use super::{Campaign, RECORDING};
use crate::checks::some_of;
use crate::experiment::Refusal;
use crate::explore::coverage;
use crate::explore::enumerate::injection_points;
use crate::explore::point::FaultKind;
use crate::explore::reaches::reaches;
use crate::explore::suite::{Tests, of_the_code};
use crate::history::{StatementStats, Work, counted};
use crate::report::{printable, say_wrapped};
use crate::run::{Comparing, FirstReference, Fixture, Learning, NoReferences, Trial};
use crate::sandbox::Sandbox;

/// Seconds. A recording whose last new statement is younger may have missed some.
const QUIET: f64 = 3.0;

impl Campaign<'_> {
    pub(super) async fn record(&mut self, fixture: &Fixture) -> Result<()> {
        say_wrapped("Recording the agents' statements, without faults.");
        let out = self.options.out.join(RECORDING);
        let trial = Trial {
            plan: self.template.recording(self.options.record)?,
            comparing: Comparing::Alone,
            fixture,
            out: out.clone(),
            runners: self.runners.clone(),
        };
        let Some(outcome) = trial.run().await? else {
            if !self.map.statements.is_empty() {
                self.doubts
                    .push("the longer recording was cut short".into());
            }
            return Ok(());
        };
        let mut problems = outcome.problems();
        if outcome.heard.statements.is_empty() {
            problems.push("the agents ran no statement that pgchaos could read; they must connect to the DATABASE_URL or PG* that they are given".into());
        }
        if problems.is_empty() {
            self.save_inputs().await?;
            self.check_recording(&outcome.heard);
            self.check_length(&outcome.heard);
            self.map.learn(outcome.heard, None);
        } else {
            let (problems, out) = (problems.join("; "), out.display());
            self.doubts.push(format!(
                "nothing was explored: {problems}. The agents' output is in {out}"
            ));
        }
        Ok(())
    }

    /// `None` if there is nothing to compare with. Their snapshots are not kept, so `--resume` makes them again.
    pub(super) async fn make_references(
        &mut self,
        fixture: &mut Fixture,
        sandbox: &Sandbox,
    ) -> Result<Option<Comparing>> {
        say_wrapped("Running it without faults, to learn what is right.");
        let learning = Learning {
            plan: &self.template.plan,
            fixture,
            folder: sandbox.make_private_folder()?,
            outs: [RECORDING, "references/2", "references/3"].map(|it| self.options.out.join(it)),
            record: self.options.record,
            side_by_side: self.jobs.most > 1,
            may_be_a_suite: true,
            runners: self.runners.clone(),
        };
        let learn = async {
            let first = learning.first().await?;
            self.take_statements(&first).await?;
            self.mind_other_hosts(&first)?;
            let references = match first.course.work {
                Work::Suite => None,
                _ => Some(learning.complete(&first).await?),
            };
            anyhow::Ok((first, references))
        };
        let (first, references) = match learn.await.map_err(anyhow::Error::downcast) {
            Ok(learnt) => learnt,
            Err(Ok(NoReferences::Stopped)) => return Ok(None),
            Err(Ok(NoReferences::Unusable(why))) => {
                self.doubts.push(format!("nothing was explored: {why}"));
                return Ok(None);
            }
            Err(Err(error)) => return Err(error),
        };
        let Some(references) = references else {
            say_wrapped(first.course.describe());
            keep_tests_apart(&first, fixture);
            return Ok(Some(Comparing::Test));
        };
        say_wrapped(references.course.describe());
        if let Some(port) = first
            .result
            .run_state
            .load
            .fixed_port
            .filter(|_| self.jobs.most > 1)
        {
            say_wrapped(format!(
                "Cells run one at a time, as the server listens on port {port} and not on PORT."
            ));
            self.jobs = Jobs::exactly(1);
        }
        self.map.repeatable = Some(references.course.is_repeatable);
        self.map.noise = references.data.noise();
        self.notes.extend(references.notes());
        Ok(Some(Comparing::With(Box::new(references))))
    }

    async fn take_statements(&mut self, first: &FirstReference) -> Result<()> {
        let (heard, work) = (&first.result.heard, first.course.work);
        if self
            .map
            .work
            .replace(work)
            .is_some_and(|earlier| earlier != work)
        {
            let why =
                "the map is of another kind of work than the program now does; leave out --resume";
            return Err(Refusal::new(why).into());
        }
        self.map.lasts = first.course.lasts;
        self.map.kinds =
            (self.options.kinds.clone()).unwrap_or_else(|| FaultKind::usual(Some(work)));
        self.save_inputs().await?;
        if !self.wants_statements() {
            return Ok(());
        }
        self.check_recording(heard);
        let mut traces = first.result.traces.clone();
        if let Some(suite) = &first.result.run_state.suite {
            if self.template.started.count > 1 {
                let why = "each cell of a suite runs one test, once\n  help: leave out --count";
                return Err(Refusal::new(why).into());
            }
            self.note_limit(coverage::untraced(&traces));
            self.map.tests = Some(Tests::learn(suite, &heard.statements, &mut traces));
            self.map.learn(of_the_code(heard, &traces), None);
        } else {
            self.map.learn(heard.clone(), None);
        }
        let texts = Vec::from_iter(heard.statements.iter().map(|it| it.text.clone()));
        self.map.reaches = reaches(&self.map, &texts, &traces);
        Ok(())
    }

    /// Each run may cost money, or send mail.
    fn mind_other_hosts(&mut self, first: &FirstReference) -> Result<(), Refusal> {
        let hosts = first.result.run_state.calls.other_hosts();
        if hosts.is_empty() {
            return Ok(());
        }
        let points = injection_points(&self.map).into_iter();
        let cells = points.filter(|it| self.map.cell(it).is_none()).count() as u64;
        // A script is also run a second time, to learn whether it is repeatable.
        let references = match first.course.work {
            Work::Script => 3,
            Work::Worker | Work::Server => 2,
            Work::Suite => 0,
        };
        let text = format!(
            "the program reached {}, beyond this host and its database. Exploring runs it at least {} more: {references} times without faults, and once for each of {}",
            printable(&some_of(&hosts)),
            counted(cells + references, "time"),
            counted(cells, "cell"),
        );
        if !self.options.allows_other_hosts {
            return Err(Refusal(format!(
                "{text}\n  help: point it at a stub on this host; or give --allow-other-hosts, and fewer cells with --only or --budget"
            )));
        }
        say_wrapped(format!("warning: {text}"));
        self.notes.push(text);
        Ok(())
    }

    pub(super) fn wants_statements(&self) -> bool {
        let length = self.options.record.map(|time| time.as_secs_f64());
        self.map.statements.is_empty() || length > self.map.record
    }

    fn check_recording(&mut self, heard: &StatementStats) {
        self.map.record = self.options.record.map(|time| time.as_secs_f64());
        self.map.limits.clear();
        self.note_limit(coverage::limits_reached(heard));
        self.note_limit(coverage::unread_in_recording(heard));
    }

    fn check_length(&mut self, heard: &StatementStats) {
        let limit = self.template.plan.duration.as_secs_f64();
        let length = self.map.record.unwrap_or(limit);
        let newest = heard.statements.last().map_or(0.0, |it| it.first_at);
        if heard.seconds >= length && heard.seconds - newest < QUIET.min(length / 2.0) {
            let text = format!(
                "new statements were still coming when the recording ended after {length} s, and later ones may have no cells"
            );
            match self.map.record {
                Some(_) => self.notes.push(text),
                None => self.note_limit(Some(format!(
                    "{text}. Say how long to record, with --record TIME"
                ))),
            }
        }
    }
}

/// A copy of the database keeps cells apart only if the suite's own database is named after it, as Django's is.
fn keep_tests_apart(first: &FirstReference, fixture: &mut Fixture) {
    let given = first.result.run_state.plan.postgres.server.dsn();
    let given = given.and_then(|it| it.get("dbname")).unwrap_or_default();
    let mut changed = first.result.heard.changed_databases.iter();
    if let Fixture::Clones(_) = fixture
        && let Some(own) = changed.find(|it| !it.contains(given))
    {
        let own = printable(own);
        say_wrapped(format!(
            "Each cell gets a server of its own, as the suite writes in the database {own}."
        ));
        *fixture = Fixture::Own(None);
    }
}
