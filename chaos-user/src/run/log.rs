//! Gives each event its time, and hands it to the history, the run state and the terminal.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use super::{Mode, Options};
use crate::checks::RunState;
use crate::experiment::{Plan, scrub};
use crate::history::{Event, FORMAT, LastLines, REVISION, Record, Writer, timestamp};
use crate::kernel::{kernel_release, now};
use crate::report::ProgressPrinter;

pub struct Log {
    pub run_state: RunState,
    pub progress: ProgressPrinter,
    writer: Writer,
    secrets: Vec<String>,
    began: (Duration, SystemTime),
    latest: Duration,
    pub records: u64,
    remarks: HashSet<String>,
}

impl Log {
    pub fn begin(
        plan: &Plan,
        options: &Options,
        mut writer: Writer,
        shares_terminal: bool,
    ) -> Self {
        let (began, stored) = ((now(), SystemTime::now()), plan.scrubbed());
        let mut progress = ProgressPrinter::new(&stored, shares_terminal);
        let event = Event::Started {
            format: FORMAT,
            revision: REVISION,
            run: options.run_id.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            kernel: kernel_release(),
            seed: plan.seed,
            plan: Box::new(stored),
            injection: options.mode == Mode::Injection,
        };
        let first = stamp(event, began.1, Duration::ZERO);
        writer.push(&first);
        progress.take(&first);
        let run_state = RunState::begin(&first).expect("it is a first record");
        Self {
            run_state,
            progress,
            writer,
            secrets: plan.secrets(),
            began,
            latest: Duration::ZERO,
            records: 1,
            remarks: HashSet::new(),
        }
    }

    pub fn keep_secret(&mut self, secret: &str) {
        self.secrets.push(secret.into());
    }

    pub fn scrubbed(&self, text: &str) -> String {
        scrub(text, &self.secrets).into_owned()
    }

    pub fn record(&mut self, event: Event) {
        self.record_at(now(), event);
    }

    /// For what the kernel timed. No record is put before the one that it follows.
    pub fn record_at(&mut self, at: Duration, event: Event) {
        self.latest = self.latest.max(at.saturating_sub(self.began.0));
        let record = stamp(event, self.began.1, self.latest);
        self.records += 1;
        self.writer.push(&record);
        self.progress.take(&record);
        self.run_state.take(record);
    }

    pub fn take(&mut self, event: Event) {
        self.take_at(now(), event);
    }

    /// For an event with text from outside, which may hold a password. A remark is made only once.
    pub fn take_at(&mut self, at: Duration, mut event: Event) {
        let texts: Vec<&mut String> = match &mut event {
            Event::Note { text } | Event::Doubt { text } | Event::Failure { text } => {
                if !self.remarks.insert(text.clone()) {
                    return;
                }
                vec![text]
            }
            Event::SwarmHealth { detail: text, .. } | Event::LogMatched { line: text, .. } => {
                vec![text]
            }
            Event::Unfinished { why } => vec![why],
            Event::Checked { failure } | Event::LoadEnded { failure } => {
                failure.iter_mut().collect()
            }
            Event::TestEnded { result, .. } => result.message.iter_mut().collect(),
            Event::Data { changed: texts }
            | Event::LastOutput {
                lines: LastLines(texts),
                ..
            } => texts.iter_mut().collect(),
            Event::Call(call) => vec![&mut call.path],
            Event::AgentEvent(it) => {
                Vec::from_iter(it.connection_state.iter_mut().chain([&mut it.name]))
            }
            Event::Backends { holders, .. } => {
                holders.iter_mut().map(|it| &mut it.statement).collect()
            }
            Event::Invariant { sql, sample, .. } => {
                sample.iter_mut().flatten().flatten().chain([sql]).collect()
            }
            _ => Vec::new(),
        };
        for text in texts {
            *text = self.scrubbed(text);
        }
        self.record_at(at, event);
    }

    /// When the run began, on [`now`]'s clock.
    pub fn origin(&self) -> Duration {
        self.began.0
    }

    /// For questions about how long nothing has happened.
    pub fn bring_state_up_to_now(&mut self) {
        self.run_state.now = (now() - self.origin()).as_secs_f64();
    }

    pub fn note(&mut self, text: &str) {
        self.take(Event::Note { text: text.into() });
    }

    pub fn doubt(&mut self, text: &str) {
        self.take(Event::Doubt { text: text.into() });
    }

    pub fn fail(&mut self, text: &str) {
        self.take(Event::Failure { text: text.into() });
    }

    pub fn flush(&mut self) {
        if let Err(error) = self.writer.flush() {
            self.fail(&format!("cannot write the history: {error}"));
        }
    }
}

fn stamp(event: Event, began: SystemTime, since: Duration) -> Record {
    Record {
        event,
        time: timestamp(began + since),
        at: since.as_micros() as f64 / 1e6,
    }
}
