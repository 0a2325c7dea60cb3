//! `pgchaos report`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use itertools::Itertools;

use crate::experiment::Refusal;
use crate::history::reader::FILE_NAME;
use crate::report::{Rebuilt, printable, say, summary};
use crate::sandbox::Invoker;

const MOST_SUGGESTIONS: usize = 5;

#[derive(Args)]
pub struct Arguments {
    /// A run's folder, or its history.jsonl
    #[arg(value_name = "DIR")]
    run: PathBuf,
    /// Where the reports go [default: beside the history]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn main(arguments: &Arguments) -> Result<u8> {
    let (folder, history) = match arguments.run.parent() {
        Some(folder) if arguments.run.is_file() => (folder, arguments.run.clone()),
        _ => (arguments.run.as_path(), arguments.run.join(FILE_NAME)),
    };
    let refused = |text: String| Refusal(printable(&text));
    if !history.try_exists().unwrap_or(true) {
        return Err(refused(why_missing(folder)).into());
    }
    let rebuilt = Rebuilt::from_history(&history)
        .map_err(|error| refused(format!("cannot read {}: {error:#}", history.display())))?;

    let out = arguments.out.as_deref().unwrap_or(folder);
    let invoker = Invoker::detect();
    (invoker.create_dir_all(out))
        .and_then(|()| rebuilt.write(out, &invoker))
        .map_err(|error| anyhow::anyhow!("{error:#}. With --out DIR, the reports go elsewhere"))?;
    say(summary(&rebuilt.report, out));
    Ok(rebuilt.report.exit)
}

/// It is easy to name the folder above a run's.
fn why_missing(folder: &Path) -> String {
    let Ok(entries) = folder.read_dir() else {
        return format!("there is no folder {}", folder.display());
    };
    let runs = (entries.flatten().map(|entry| entry.path()))
        .filter(|path| path.join(FILE_NAME).exists())
        .map(|path| path.display().to_string());
    let advice = match runs.sorted().take(MOST_SUGGESTIONS).join(", ").as_str() {
        "" => "Name the folder that a run wrote to, its --out".into(),
        runs => format!("There are runs in {runs}"),
    };
    format!("there is no {FILE_NAME} in {}. {advice}", folder.display())
}
