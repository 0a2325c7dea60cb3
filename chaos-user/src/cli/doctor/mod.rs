//! `pgchaos doctor`.

mod architecture;
mod capabilities;
mod containers;
mod loading;
mod pods;
mod requirements;

use anyhow::Result;
use clap::Args;
use console::style;
use serde::Serialize;

use super::{HOST_FAILED, print};
use crate::report::{printable, say};

#[derive(Args)]
pub struct Arguments {
    /// Print an array, with an object for each check
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Faults can be injected, but something else cannot be done.
    Note,
    Fail,
    /// It takes root to tell.
    Untried,
}

#[derive(Serialize)]
struct Diagnosis {
    status: Status,
    detail: String,
    cure: Option<String>,
}

#[derive(Serialize)]
struct Line {
    check: &'static str,
    #[serde(flatten)]
    outcome: Diagnosis,
}

pub fn main(arguments: &Arguments) -> Result<u8> {
    let lines = requirements::ALL.map(|(check, test)| Line {
        check,
        outcome: test(),
    });
    if arguments.json {
        print(serde_json::to_string_pretty(&lines)?);
    } else {
        let width = lines.iter().map(|line| line.check.len()).max();
        for line in &lines {
            line.show(width.unwrap_or_default());
        }
    }
    if lines.iter().any(|line| line.outcome.status == Status::Fail) {
        say("\nNo fault can be injected until what failed is mended.");
        return Ok(HOST_FAILED);
    }
    say("\nFaults can be injected on this host.");
    Ok(0)
}

impl Line {
    fn show(&self, width: usize) {
        let Self { check, outcome } = self;
        let status = match outcome.status {
            Status::Ok => style("ok").green(),
            Status::Note => style("note").yellow(),
            Status::Fail => style("FAIL").red().bold(),
            Status::Untried => style("-").dim(),
        };
        let detail = printable(&outcome.detail);
        print(format!("{status:4}  {check:width$}  {detail}"));
        for cure in outcome.cure.iter().flat_map(|cure| cure.lines()) {
            print(format!("{:4}  {:width$}  {}", "", "", printable(cure)));
        }
    }
}

impl Diagnosis {
    fn ok(detail: impl Into<String>) -> Self {
        Self {
            status: Status::Ok,
            detail: detail.into(),
            cure: None,
        }
    }

    fn lack(status: Status, detail: impl Into<String>, cure: impl Into<String>) -> Self {
        Self {
            status,
            detail: detail.into(),
            cure: Some(cure.into()),
        }
    }

    /// The stages' errors give the cause on their first line, and the cure below it.
    fn of(result: Result<impl Into<String>>) -> Self {
        let failure = |error| {
            let text = format!("{error:#}");
            let (cause, cure) = text.split_once('\n').unwrap_or((&text, ""));
            Self::lack(Status::Fail, cause.trim_end_matches('.'), cure)
        };
        result.map_or_else(failure, Self::ok)
    }
}
