//! `--dry-run`: the plan in words, and whom it would hit.

use std::time::SystemTime;

use anyhow::Result;
use serde_json::json;

use super::print;
use crate::experiment::{Fault, Plan};
use crate::history::timestamp;
use crate::report::{printable, say};
use crate::run::preview;
use crate::target::{Resolver, listeners_on};

pub fn dry_run(plan: &Plan, json: bool) -> Result<u8> {
    let target = preview(plan)?;
    Resolver::open(plan)?;
    let pids: Vec<u32> = target.iter().flat_map(|target| target.pids()).collect();
    let shown = plan.scrubbed();
    if json {
        let time = timestamp(SystemTime::now());
        print(json!({ "event": "dry-run", "time": time, "plan": shown, "pids": pids }).to_string());
    }
    for line in shown.describe() {
        say(printable(&line));
    }
    let has_listener = |fault: &Fault| fault.kind.listener().is_some();
    let only_watches = !plan.faults.is_empty() && plan.faults.iter().all(has_listener);
    if let Some(target) = target {
        for agent in target.present() {
            let verb = match (only_watches, agent.chosen) {
                (true, _) => "watch",
                (false, true) => "hit",
                (false, false) => "spare",
            };
            say(format!("would {verb} {}", printable(&agent.name)));
        }
        for cgroup in target.cgroups() {
            say(format!(
                "would {} whichever processes connect from {}; it has now: {:?}",
                if only_watches { "watch" } else { "hit" },
                printable(&cgroup.to_string()),
                cgroup.pids()
            ));
        }
    }
    for port in plan.faults.iter().filter_map(|fault| fault.kind.listener()) {
        for listener in listeners_on(port)? {
            let name = format!("{}-{}", printable(&listener.comm), listener.pid);
            say(format!("would hit {name}, which listens on port {port}"));
        }
    }
    say("This was a dry run: nothing was touched.");
    Ok(0)
}
