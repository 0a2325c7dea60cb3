//! From a folder's history to its reports.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

use super::timeline::Timeline;
use super::{Report, html, junit};
use crate::checks::RunState;
use crate::history::{Verdict, clock, counted, reader};
use crate::sandbox::Invoker;

const JSON: &str = "report.json";
const JUNIT: &str = "junit.xml";
const HTML: &str = "report.html";
pub const FILE_NAMES: [&str; 3] = [JSON, JUNIT, HTML];

const NO_START: &str = "it does not begin with a `started` event";

/// For a run that has just ended, and has flushed all of its history but `finished`.
pub fn write_all(report: &Report, out: &Path, invoker: &Invoker) -> Result<()> {
    let history = out.join(reader::FILE_NAME);
    let page = read_timeline(&history)
        .with_context(|| format!("cannot read {}", history.display()))
        .and_then(|timeline| html::render(report, &timeline));
    write(report, page, out, invoker)
}

/// A stored run, judged again.
pub struct Rebuilt {
    pub report: Report,
    timeline: Timeline,
}

impl Rebuilt {
    pub fn from_history(history: &Path) -> Result<Self> {
        let (first, mut reader) = reader::open(history)?;
        let mut run_state = RunState::begin(&first).context(NO_START)?;
        let mut timeline = Timeline::begin(&first).context(NO_START)?;
        while let Some(record) = reader.next_record()? {
            timeline.take(&record);
            run_state.take(record);
        }
        if reader.finished.is_none() {
            run_state.doubts.push(format!(
                "the history stops at {}, before the run's end: pgchaos was killed, or is still running",
                clock(run_state.now)
            ));
        }
        if reader.missing_records > 0 {
            let records = counted(reader.missing_records, "record");
            let doubt = format!("the history lacks {records} that the run wrote");
            run_state.doubts.push(doubt);
        }
        if reader.unknown_events > 0 {
            let events = counted(reader.unknown_events, "event");
            let passed_over =
                format!("passed over {events} that this version of pgchaos does not know");
            // They may be the very evidence on which the run failed.
            match reader.finished {
                Some(Verdict::Held) => run_state.notes.push(passed_over),
                _ => run_state.doubts.push(passed_over),
            }
        }
        let mut report = Report::of(&run_state);
        if let Some(then) = reader.finished.filter(|&then| then != report.verdict) {
            let note = format!("when it ran, the verdict was \"{then}\"");
            report.notes.push(note);
        }
        Ok(Self { report, timeline })
    }

    pub fn write(&self, out: &Path, invoker: &Invoker) -> Result<()> {
        let page = html::render(&self.report, &self.timeline);
        write(&self.report, page, out, invoker)
    }
}

fn read_timeline(history: &Path) -> Result<Timeline> {
    let (first, mut reader) = reader::open(history)?;
    let mut timeline = Timeline::begin(&first).context(NO_START)?;
    while let Some(record) = reader.next_record()? {
        timeline.take(&record);
    }
    Ok(timeline)
}

/// Trouble with one file does not cost the others.
fn write(report: &Report, page: Result<String>, out: &Path, invoker: &Invoker) -> Result<()> {
    let json = serde_json::to_string_pretty(report).map(|json| json + "\n");
    let texts = [
        (JSON, json.map_err(Into::into)),
        (JUNIT, junit::render(report)),
        (HTML, page),
    ];
    let outcomes = texts.map(|(name, text)| {
        let (path, text) = (out.join(name), text?);
        (invoker.create(&path)?.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))
    });
    outcomes.into_iter().collect()
}
