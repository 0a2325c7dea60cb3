//! The run's folder, from the history's first line to the reports and the exit code.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use super::log::Log;
use super::{Ended, Mode, Options};
use crate::experiment::Refusal;
use crate::history::{Event, Verdict, reader};
use crate::report::{FILE_NAMES, Report, write_all};
use crate::sandbox::Invoker;

/// An earlier run's report must not stand beside this one's history, should this one die.
pub fn begin_output(out: &Path, invoker: &Invoker) -> Result<std::fs::File, Refusal> {
    let begin = || {
        invoker.create_dir_all(out)?;
        let history = invoker.create(&out.join(reader::FILE_NAME))?;
        for entry in std::fs::read_dir(out)?.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_agents = name
                .strip_prefix("agent-")
                .and_then(|rest| rest.strip_suffix(".log"))
                .is_some_and(|number| number.parse::<u32>().is_ok());
            if is_agents || FILE_NAMES.contains(&name.as_str()) {
                std::fs::remove_file(entry.path())?;
            }
        }
        anyhow::Ok(history)
    };
    begin().map_err(|error| Refusal(format!("{error:#}")))
}

pub fn conclude(
    mut log: Log,
    options: &Options,
    status: Option<ExitStatus>,
    invoker: &Invoker,
) -> Ended {
    log.flush();
    let exit_of = |log: &Log, report: &Report| match options.mode {
        Mode::Injection if report.errors.is_empty() && report.aborted.is_none() => {
            injection_exit(log, status)
        }
        _ => report.exit,
    };
    let mut report = Report::of(&log.run_state);
    if let Some(out) = options.out.as_deref()
        && let Err(error) = write_all(&report, out, invoker)
    {
        log.fail(&format!("{error:#}"));
        report = Report::of(&log.run_state);
        // The files that could be written must not go on saying "held".
        let _ = write_all(&report, out, invoker);
    }
    let exit = exit_of(&log, &report);
    log.record(Event::Finished {
        verdict: report.verdict,
        exit,
        records: log.records,
    });
    log.flush();
    Ended {
        run_state: log.run_state,
        report,
        exit,
    }
}

/// A command's own failure comes first; else whether the fault fired, and for certain.
fn injection_exit(log: &Log, status: Option<ExitStatus>) -> u8 {
    let has_fired = log.run_state.faults.iter().any(|fault| fault.hits > 0);
    match status.filter(|status| !status.success()) {
        Some(status) => status
            .code()
            .or(status.signal().map(|signal| 128 + signal))
            .unwrap_or(1) as u8,
        None if has_fired && log.run_state.doubts.is_empty() => 0,
        None => Verdict::Inconclusive.exit(),
    }
}
