//! `pgchaos status`.

use std::time::SystemTime;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::SocketFlag;
use crate::cli::print;
use crate::daemon::{Client, Run, Status};
use crate::history::counted;
use crate::report::printable;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    socket: SocketFlag,
    /// Print the status as an object, with the active runs in `injections`
    #[arg(long)]
    json: bool,
}

pub async fn main(arguments: &Arguments) -> Result<u8> {
    let client = Client(arguments.socket.path());
    let status: Status = client.get("status").await?;
    // Without the gate the list is refused, and nothing is active.
    let active: Vec<Run> = match status.active {
        0 => Vec::new(),
        _ => client.get("injections").await?,
    };
    if arguments.json {
        let mut object = serde_json::to_value(&status)?;
        object["injections"] = json!(active);
        print(serde_json::to_string_pretty(&object)?);
        return Ok(0);
    }
    let gate = (status.reason).map_or("enabled".into(), |reason| format!("disabled: {reason}"));
    let (version, socket) = (status.version, client.0.display());
    print(printable(&format!("pgchaos {version} on {socket}, {gate}")));
    if active.is_empty() {
        print("No fault is active in this daemon. It knows nothing of `pgchaos run` or `inject`.");
    }
    for line in active.iter().flat_map(describe) {
        print(printable(&line));
    }
    Ok(0)
}

fn describe(run: &Run) -> Vec<String> {
    let expires = (run.expires.as_deref()).and_then(|time| humantime::parse_rfc3339(time).ok());
    let left = expires.map_or("starting".into(), |expires| {
        let left = expires.duration_since(SystemTime::now());
        format!("{} s left", left.unwrap_or_default().as_secs_f64().ceil())
    });
    let (id, name, target, caller) = (&run.id, &run.name, &run.target, &run.caller);
    let heading = format!("{id}  {name} on {target}, for {caller}, {left}");
    let mut lines = vec![String::new(), heading];
    for fault in &run.faults {
        let times = counted(fault.fired, "time");
        lines.push(format!("  {}: fired {times}", fault.description));
    }
    let agents = run.agents;
    lines.push(format!(
        "  agents: {} healthy, {} unhealthy, {} unknown",
        agents.healthy, agents.unhealthy, agents.unknown
    ));
    lines.extend(run.doubts.iter().map(|doubt| format!("  doubt: {doubt}")));
    lines
}
