//! `pgchaos reset`.

use anyhow::Result;
use clap::Args;

use super::SocketFlag;
use crate::cli::print;
use crate::daemon::Client;
use crate::history::counted;
use crate::report::say;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    socket: SocketFlag,
    /// Print the ids of the runs that were stopped, as JSON
    #[arg(long)]
    json: bool,
}

pub async fn main(arguments: &Arguments) -> Result<u8> {
    let answer = Client(arguments.socket.path()).reset().await?;
    if arguments.json {
        print(serde_json::to_string(&answer)?);
    }
    let runs = counted(answer.stopped.len() as u64, "run");
    say(match answer.stopped.is_empty() {
        true => "The daemon had no run to stop.".into(),
        false => format!("Rolled back {runs}. The daemon has no fault active."),
    });
    Ok(0)
}
