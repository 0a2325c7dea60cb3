//! A run's own process. Its order comes on standard input, since it may hold a password; its
//! history and its [`Message`]s go to standard output.

mod admission;
mod leash;

use std::io::BufRead;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use leash::{HEARTBEAT, STOP};

use super::access::Caller;
use super::error::ApiError;
use super::request::Request;
use super::run::Type;
use super::tally::MOST_REMARKS;
use super::{AllowRule, Folder};
use crate::experiment::Allow;
use crate::history::spool::STDOUT;
use crate::history::{STOPPED, Verdict};
use crate::run::{Ended, Mode, Options, Signals, execute, require_enabled};

/// What the daemon was started with, and every request is held to.
#[derive(Clone, Serialize, Deserialize)]
pub struct Terms {
    pub folder: Folder,
    pub allow_list: Vec<AllowRule>,
    pub lifted: Allow,
    /// For runs that name no database of their own.
    pub dsn: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub run_id: String,
    pub out: PathBuf,
    pub request: Request,
    pub caller: Caller,
    pub terms: Terms,
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    /// No fault was armed.
    Refused(ApiError),
    Judged(Judged),
}

#[derive(Serialize, Deserialize)]
pub struct Judged {
    pub exit: u8,
    pub findings: Vec<String>,
    pub notes: Vec<String>,
    pub doubts: Vec<String>,
}

impl Order {
    pub fn r#type(&self) -> Type {
        match self.request {
            Request::Injection(_) => Type::Injection,
            Request::Experiment(_) => Type::Experiment,
        }
    }
}

pub async fn worker_main() -> Result<u8> {
    // Started through /proc/self/exe, it would show as "exe".
    let _cosmetic = nix::sys::prctl::set_name(c"pgchaos");
    let signals = Signals::listen()?;
    let mut line = String::new();
    std::io::stdin().lock().read_line(&mut line)?;
    let order: Order = serde_json::from_str(&line)?;
    let message = match obey(&order, &mut signals.and(leash::hold())).await {
        Ok(ended) => Message::Judged(judged(ended)),
        Err(error) => Message::Refused(error),
    };
    let line = serde_json::to_string(&message)?;
    let _the_daemon_may_be_stopped = STDOUT.push(format!("{line}\n").as_bytes());
    Ok(0)
}

async fn obey(order: &Order, signals: &mut Signals) -> Result<Ended, ApiError> {
    require_enabled()?;
    let (plan, warnings) = admission::plan(order)?;
    let options = Options {
        mode: match order.r#type() {
            Type::Injection => Mode::Injection,
            Type::Experiment => Mode::Experiment,
        },
        run_id: order.run_id.clone(),
        out: Some(order.out.clone()),
        json: true,
        notes: warnings,
    };
    Ok(execute(&plan, &options, signals).await?)
}

fn judged(
    Ended {
        story,
        report,
        exit,
    }: Ended,
) -> Judged {
    let kinds = report
        .findings_by_kind()
        .map(|same| same[0].kind.to_owned());
    let findings = kinds.filter(|_| !story.is_injection).collect();
    // A caller who did not end its fault must learn that something else did.
    let was_cut_short = story.interrupted.is_some_and(|cause| cause != STOPPED);
    let aborted = report.aborted.map(|reason| format!("aborted: {reason}"));
    let notes = if story.is_injection {
        story.notes
    } else {
        report.notes
    };
    Judged {
        exit: if exit == 0 && was_cut_short {
            Verdict::Inconclusive.exit()
        } else {
            exit
        },
        findings,
        notes: aborted
            .into_iter()
            .chain(notes)
            .take(MOST_REMARKS)
            .collect(),
        doubts: report.doubts.into_iter().take(MOST_REMARKS).collect(),
    }
}
